//go:build interop

package interop

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestConversationServerWithTypeScriptClient(t *testing.T) {
	program := filepath.Join(t.TempDir(), "conversation.exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../../examples/conversation").CombinedOutput(); err != nil {
		t.Fatalf("building the example: %v\n%s", err, out)
	}
	drive := func(t *testing.T, args ...string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		client := exec.CommandContext(ctx, filepath.Join("node_modules", ".bin", "node"), append([]string{"conversation_client.mjs"}, args...)...)
		client.WaitDelay = time.Second
		if out, err := client.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "passed\n") {
			t.Fatalf("the client: %v\n%s", err, out)
		}
	}

	t.Run("stdio", func(t *testing.T) { drive(t, "stdio", program) })

	t.Run("http", func(t *testing.T) {
		server := exec.Command(program, "-http", "127.0.0.1:0")
		server.Env = append(os.Environ(), "AGENT_TOKENS=ada=token-a,bob=token-b")
		stderr, err := server.StderrPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() {
			_ = server.Process.Kill()
			_ = server.Wait()
		}()
		line, err := bufio.NewReader(stderr).ReadString('\n')
		url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
		if !ok {
			t.Fatalf("the server said %q: %v", line, err)
		}
		drive(t, "http", url, "token-a", "token-b")
	})
}
