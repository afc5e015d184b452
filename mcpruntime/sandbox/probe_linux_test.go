package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/mcpmoor/mcpmoor/internal/confine"
)

// With this variable, the test binary is a probe: it tries what it is told to,
// and says how that went.
const probeVariable = "SANDBOX_TEST_PROBE"

func TestMain(m *testing.M) {
	if os.Getenv(probeVariable) == "" {
		goleak.VerifyTestMain(m)
	}
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var attempt [2]string
		if in.Decode(&attempt) != nil {
			syscall.Exit(0)
		}
		said, err := try(attempt[0], os.ExpandEnv(attempt[1]), attempt[1])
		if err != nil {
			said = err.Error() + ": " + said
		}
		_ = out.Encode(outcome{Did: err == nil, Said: said})
	}
}

type outcome struct {
	Did  bool
	Said string
}

func try(verb, target, script string) (string, error) {
	switch verb {
	case "sh":
		out, err := exec.Command("/bin/sh", "-c", script).CombinedOutput()
		return string(out), err
	case "read":
		data, err := os.ReadFile(target)
		return string(data), err
	case "write":
		return "", os.WriteFile(target, []byte("changed"), 0o644)
	case "tcp", "udp", "unix":
		conn, err := net.Dial(verb, target)
		if err == nil {
			_, err = conn.Write([]byte("x"))
			conn.Close()
		}
		return "", err
	case "listen":
		_, err := net.Listen("unix", target)
		return "", err
	case "datagram":
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err == nil {
			err = unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: target})
		}
		return "", err
	case "fetch":
		return fetch(target)
	case "unmount":
		return "", unix.Unmount(target, unix.MNT_DETACH)
	case "shm":
		id, _ := strconv.Atoi(target)
		_, err := unix.SysvShmCtl(id, unix.IPC_STAT, new(unix.SysvShmDesc))
		return "", err
	case "confine":
		p, err := confine.Start(context.Background(), &confine.Spec{})
		if err == nil {
			p.Stop()
		}
		return "", err
	case "host":
		return "", hostAnother(script)
	}
	return "", errors.New("unknown verb")
}

// fetch uses the proxy even for loopback, which Go would not.
func fetch(address string) (string, error) {
	transport := &http.Transport{}
	if proxy := os.Getenv("HTTP_PROXY"); proxy != "" {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
	}
	resp, err := (&http.Client{Transport: transport}).Get(address)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return string(body), err
}

// hostAnother makes the probe the host of a confined shell, and returns once that has written a line.
func hostAnother(script string) error {
	req := &request{}
	req.Command, req.Args, req.Sandbox = "sh", []string{"-c", script}, &policy{AllowWrite: []string{"."}}
	p, err := Launcher(nil)(context.Background(), req)
	if err == nil {
		_, err = fmt.Fscanln(p.Stdout, new(string))
	}
	return err
}
