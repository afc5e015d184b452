//go:build long && !race

package overload

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	// memoryCap is less than what most of these servers send.
	memoryCap  = 512 * mib
	cappedFlag = "OVERLOAD_CAPPED"
)

func TestMain(m *testing.M) {
	testserver.Main(scenarios)
	if os.Getenv(cappedFlag) != "" {
		if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// capped runs a subtest in a process of its own, under the cap.
func capped(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if os.Getenv(cappedFlag) != "" {
			test(t)
			return
		}
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		// Threads' stacks count against the cap, and the collector must know of it.
		cmd.Env = append(os.Environ(), cappedFlag+"=1", "GOMAXPROCS=2", "GOMEMLIMIT=256MiB")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
			t.Errorf("under the cap: %v\n%.6000s", err, out)
		}
	})
}

func TestTheCapHolds(t *testing.T) {
	capped(t, "mmap", func(t *testing.T) {
		if _, err := syscall.Mmap(-1, 0, memoryCap, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON); err == nil {
			t.Error("the process was given more than its cap")
		}
	})
}

func child(t *testing.T, scenario string) mcpruntime.Server {
	c := testserver.NewChild(t, scenario)
	return mcpruntime.Server{Name: "s", Stdio: &mcpruntime.Stdio{Command: c.Command, Env: c.Env}}
}

func open(t *testing.T, server mcpruntime.Server, opts mcpruntime.SessionOptions) *mcpruntime.Session {
	m := mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = m.Close() })
	opts.Servers, opts.Policy.FullAccess = []mcpruntime.Server{server}, true
	s, err := m.NewSession(t.Context(), &opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// expect calls a tool, and wants a kind of error, or none.
func expect(t *testing.T, s *mcpruntime.Session, tool string, o order, kind string) *mcpruntime.Result {
	t.Helper()
	arguments, _ := json.Marshal(o) // Plain data cannot fail to encode.
	res, err := s.CallTool(t.Context(), &mcpruntime.Call{Server: "s", Tool: tool, Arguments: arguments})
	if err != nil {
		t.Fatal(err)
	}
	if got := mcpruntime.ErrorKind(res.Err); got != kind || len(res.Text()) > 64<<10 {
		t.Fatalf("got %q (%.200v) with %d bytes of text, want %q", got, res.Err, len(res.Text()), kind)
	}
	return res
}

var text = order{Head: `{"content":[{"type":"text","text":"`, Unit: "x", Tail: `"}]}`}

func TestMessages(t *testing.T) {
	for _, transport := range []string{"stdio", "json", "events"} {
		capped(t, transport, func(t *testing.T) {
			server := child(t, "replies")
			if transport != "stdio" {
				server = mcpruntime.Server{Name: "s", HTTP: &mcpruntime.HTTP{URL: overHTTP(transport == "events").Listen(t)}}
			}
			s := open(t, server, mcpruntime.SessionOptions{})
			expect(t, s, "act", text.fill(64*mib-100), "")
			expect(t, s, "act", text.fill(64*mib), "too_large")
			expect(t, s, "act", text.fill(memoryCap+mib), "too_large")
			nested := func(depth int) order { // The envelope and the result are two levels.
				return order{Head: `{"x":`, Unit: "[", Count: depth - 2, Tail: strings.Repeat("]", depth-2) + "}"}
			}
			expect(t, s, "act", nested(512), "")
			expect(t, s, "act", nested(513), "too_large")
			expect(t, s, "echo", order{}, "")
		})
	}
}

func TestResultsThatGrowWhenDecoded(t *testing.T) {
	for name, o := range map[string]order{
		"empty-blocks": {Head: `{"content":[`, Unit: "{},", Tail: "{}]}"},
		"small-blocks": {Head: `{"content":[`, Unit: `{"type":"text","text":"x"},`, Tail: "{}]}"},
		"numbers":      {Head: `{"content":[{"type":"text","text":"[0]"}],"structuredContent":[`, Unit: "0,", Tail: "0]}"},
		"metadata":     {Head: `{"content":[{"type":"text","text":"x","_meta":{"a":[`, Unit: "{},", Tail: "{}]}}]}"},
	} {
		capped(t, name, func(t *testing.T) {
			expect(t, open(t, child(t, "replies"), mcpruntime.SessionOptions{}), "act", o.fill(32*mib), "")
		})
	}
}

func TestPagedResults(t *testing.T) {
	capped(t, "kept", func(t *testing.T) {
		s := open(t, child(t, "replies"), mcpruntime.SessionOptions{})
		for range memoryCap/(8*mib) + 1 {
			expect(t, s, "act", text.fill(8*mib), "")
		}
	})
}

func TestToolLists(t *testing.T) {
	for scenario, want := range map[string]struct {
		tools   int
		setting string
	}{"many pages": {1000, "ListPages"}, "many tools": {10_000, "Tools"}, "big pages": {16, "MessageBytes"}} {
		capped(t, want.setting, func(t *testing.T) {
			s := open(t, child(t, scenario), mcpruntime.SessionOptions{})
			catalog, err := s.Catalog(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if got, problems := s.Status()[0].Tools, fmt.Sprint(catalog.Problems()); got != want.tools || !strings.Contains(problems, "Limits."+want.setting) {
				t.Errorf("got %d tools and %s, want %d", got, problems, want.tools)
			}
		})
	}
}

func TestFloods(t *testing.T) {
	for scenario, kind := range map[string]string{"stderr": "outcome_unknown", "logs": "", "progress": "", "questions": "", "rounds": "server_error"} {
		capped(t, scenario, func(t *testing.T) {
			// Once the call starts the sink takes nothing more, and the person never answers.
			s := open(t, child(t, scenario), mcpruntime.SessionOptions{
				Roots: []mcpruntime.Root{},
				Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
					if e.Kind == mcpruntime.EventCallStart {
						<-t.Context().Done()
					}
				}),
				Prompter: elicitation.ReviewerFunc(func(ctx context.Context, _ *elicitation.Request) (elicitation.Response, error) {
					<-ctx.Done()
					return elicitation.Response{}, nil
				}),
			})
			expect(t, s, "act", order{}, kind)
		})
	}
}
