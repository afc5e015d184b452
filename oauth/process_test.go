package oauth

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// runChild plays the other process, if this is one.
func runChild() {
	ctx := context.Background()
	store := NewFileStore(os.Getenv("OAUTH_TEST_DIR"))
	switch os.Getenv("OAUTH_TEST_ROLE") {
	case "write":
		for ready := false; ; ready = true {
			old, err := store.Load(ctx, "k")
			if err != nil {
				log.Fatal(err)
			}
			if ok, err := store.Swap(ctx, &Change{Key: "k", Old: old, New: generation(old[0] + 1)}); !ok {
				log.Fatal("not swapped: ", err)
			}
			if !ready {
				fmt.Println("ready")
			}
		}
	case "call":
		c := NewClient(&Options{Store: store})
		bePatient(c)
		if limit, err := time.ParseDuration(os.Getenv("OAUTH_TEST_REQUEST_LIMIT")); err == nil {
			c.timing.request = limit
		}
		tr := c.Transport(Target{Name: "docs", URL: os.Getenv("OAUTH_TEST_URL")})
		err := call(ctx, tr)
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
		if err == nil {
			err = call(ctx, tr)
		}
		c.Close()
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

func generation(n byte) []byte { return bytes.Repeat([]byte{n}, 64<<10+int(n)) }

func startChild(t *testing.T, role, dir, url string) (*exec.Cmd, io.Closer) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "OAUTH_TEST_ROLE="+role, "OAUTH_TEST_DIR="+dir, "OAUTH_TEST_URL="+url)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return cmd, stdin
}

func TestKilledWriterLeavesAWholeValue(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/tokens"
	store := NewFileStore(dir)
	value := generation(0)
	_, err := store.Swap(t.Context(), &Change{Key: "k", New: value})
	must(t, err)
	for kill := range 60 {
		cmd, _ := startChild(t, "write", dir, "")
		time.Sleep(rand.N(3 * time.Millisecond)) // To land anywhere in a write.
		must(t, cmd.Process.Kill())
		_ = cmd.Wait()
		value, err = store.Load(t.Context(), "k")
		if err != nil || len(value) == 0 || !bytes.Equal(value, generation(value[0])) {
			t.Fatalf("after kill %d: %d bytes, %v", kill, len(value), err)
		}
	}
	files, _ := os.ReadDir(dir)
	t.Logf("%d of the kills left a temporary file", len(files)-2)
	for _, f := range append(files, nil) {
		name := dir
		if f != nil {
			name += "/" + f.Name()
		}
		if info, err := os.Stat(name); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", name, err)
		}
	}
	_, err = store.Swap(t.Context(), &Change{Key: "k", Old: value})
	must(t, err)
	files, _ = os.ReadDir(dir)
	equal(t, "files after deleting, the lock included", len(files), 1)
}

func TestFiveProcessesRefreshOnce(t *testing.T) {
	l, dir := newLab(t), t.TempDir()
	must(t, l.client(&Options{Store: NewFileStore(dir)}).Login(t.Context(), l.target, &LoginOptions{Open: browse}))
	var children [5]*exec.Cmd
	var starts [5]io.Closer
	for i := range children {
		children[i], starts[i] = startChild(t, "call", dir, l.target.URL)
	}
	l.issuer.forget("at-")
	inParallel(t, len(children), func(i int) error { starts[i].Close(); return children[i].Wait() })
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}

func TestKilledRefresherIsSucceededAtOnce(t *testing.T) {
	l, dir := newLab(t), t.TempDir()
	c := l.client(&Options{Store: NewFileStore(dir)})
	c.timing.lease = time.Hour
	must(t, c.Login(t.Context(), l.target, &LoginOptions{Open: browse}))
	child, start := startChild(t, "call", dir, l.target.URL)
	l.issuer.forget("at-")
	l.issuer.handle("/token", func(_ http.ResponseWriter, r *http.Request) {
		l.issuer.handle("/token", l.issuer.token)
		_ = child.Process.Kill()
		<-r.Context().Done()
	})
	start.Close()
	wantText(t, child.Wait(), "")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	must(t, call(ctx, c.Transport(l.target)))
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}

func TestChangedFileHoldsFromTheNextRequest(t *testing.T) {
	l, dir := newLab(t), t.TempDir()
	other := l.client(&Options{Store: NewFileStore(dir)})
	tr := l.client(&Options{Store: NewFileStore(dir)}).Transport(l.target)
	var sent []string
	for range 2 {
		must(t, other.Login(t.Context(), l.target, &LoginOptions{Open: browse}))
		must(t, call(t.Context(), tr))
		requests := l.mcp.seen("/mcp")
		sent = append(sent, requests[len(requests)-1].Header.Get("Authorization"))
	}
	equal(t, "the first login's token was sent again", sent[0] == sent[1], false)
	must(t, other.Logout(t.Context(), l.target)) // This issuer goes on honouring what is revoked.
	wantIs(t, call(t.Context(), tr), ErrLoginRequired)
}

func TestAccountFollowsTheFileWithoutReadingIt(t *testing.T) {
	l, dir := newLab(t), t.TempDir()
	other := l.client(&Options{Store: NewFileStore(dir)})
	tr := l.client(&Options{Store: NewFileStore(dir)}).Transport(l.target)
	account := func() string {
		name, err := tr.Account(t.Context())
		must(t, err)
		return name
	}
	seen := map[string]bool{account(): true}
	for range 2 {
		must(t, other.Login(t.Context(), l.target, l.person))
		name, read := account(), tr.s.e.lastRead.Load()
		equal(t, "the account is new", seen[name], false)
		equal(t, "the account, asked again", account(), name)
		equal(t, "the last read", tr.s.e.lastRead.Load(), read)
		seen[name] = true
	}
	must(t, other.Logout(t.Context(), l.target))
	equal(t, "the account in use", tr.AccountInUse(t.Context()), "")
	equal(t, "the account", account(), "")
}
