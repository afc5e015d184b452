//go:build long && !race

package overload

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

// far is the size of a message that is far past a fixed limit, and within MessageBytes.
const far = 32 * mib

func obeying(t *testing.T, opts mcpruntime.SessionOptions) *mcpruntime.Session {
	return open(t, child(t, "replies"), opts)
}

// prepare has the server answer as ordered, from now on, all but tool calls.
func prepare(t *testing.T, s *mcpruntime.Session, o order) {
	t.Helper()
	o.Later = true
	expect(t, s, "act", o, "")
}

// relist has the server list its tools as ordered. The order's Tail ends the last of them.
func relist(t *testing.T, s *mcpruntime.Session, o order) *mcpruntime.Catalog {
	t.Helper()
	o.Head, o.Tail = `{"tools":[{"name":"act"},`+o.Head, o.Tail+"]}"
	prepare(t, s, o)
	if err := s.RefreshTools(t.Context(), "s"); err != nil {
		t.Fatal(err)
	}
	catalog, err := s.Catalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func TestToolDefinitions(t *testing.T) {
	capped(t, "name", func(t *testing.T) {
		s := obeying(t, mcpruntime.SessionOptions{})
		for size, want := range map[int]int{1024: 2, 1025: 1, far: 1} {
			catalog := relist(t, s, order{Head: `{"name":"`, Unit: "x", Tail: `"}`}.times(size))
			if tools, problems := len(catalog.All()), len(catalog.Problems()); tools != want || problems != 2-want {
				t.Errorf("a name of %d bytes left %d tools and %d problems", size, tools, problems)
			}
		}
	})
	capped(t, "problems", func(t *testing.T) {
		s := obeying(t, mcpruntime.SessionOptions{})
		for count, want := range map[int]int{99: 99, 100: 100, 101: 100, far / 16: 100} {
			catalog := relist(t, s, order{Unit: "{},", Tail: `{"name":"last"}`}.times(count))
			if tools, problems := len(catalog.All()), len(catalog.Problems()); tools != 2 || problems != want {
				t.Errorf("%d malformed tools left %d tools and %d problems", count, tools, problems)
			}
		}
	})
	// What is past the limit constrains nothing, so arguments against it are sent.
	for name, o := range map[string]order{
		"properties": {Head: `"properties":{`, Unit: `"p#":{},`, Tail: `"Head":false}`},
		"enum":       {Head: `"properties":{"Head":{"enum":[`, Unit: "0,", Tail: "0]}}"},
		"branches":   {Head: `"allOf":[`, Unit: "{},", Tail: "false]"},
	} {
		capped(t, name, func(t *testing.T) {
			s := obeying(t, mcpruntime.SessionOptions{})
			o.Head, o.Tail = `{"name":"echo","inputSchema":{`+o.Head, o.Tail+"}}"
			relist(t, s, o.times(1))
			expect(t, s, "echo", order{}, "invalid_arguments")
			relist(t, s, o.fill(far))
			expect(t, s, "echo", order{}, "")
		})
	}
}

func TestErrors(t *testing.T) {
	capped(t, "message", func(t *testing.T) {
		s := obeying(t, mcpruntime.SessionOptions{})
		for size, whole := range map[int]bool{16 << 10: true, 24<<10 + 1: false, far: false} {
			o := order{Error: true, Head: `{"code":1,"message":"`, Unit: "x", Tail: `END"}`}
			got := expect(t, s, "act", o.times(size-len("END")), "server_error").Err.Error()
			if strings.Contains(got, "xEND") != whole || len(got) > 25<<10 {
				t.Errorf("a message of %d bytes gave an error of %d", size, len(got))
			}
		}
	})
	capped(t, "links", func(t *testing.T) {
		const link = `{"mode":"url","message":"m","elicitationId":"e","url":"https://example.com/"}`
		s := obeying(t, mcpruntime.SessionOptions{})
		o := order{Error: true, Head: `{"code":-32042,"message":"m","data":{"elicitations":[`, Unit: link + ",", Tail: link + "]}}"}
		expect(t, s, "act", o.times(31), "denied") // They are taken up, and nobody is there to visit them.
		expect(t, s, "act", o.times(32), "server_error")
		o.Unit = "0,"
		expect(t, s, "act", o.fill(far), "server_error")
	})
}

func TestRounds(t *testing.T) {
	const asking = `{"resultType":"input_required","inputRequests":{`
	capped(t, "questions", func(t *testing.T) {
		s := obeying(t, mcpruntime.SessionOptions{Roots: []mcpruntime.Root{}})
		o := order{Head: asking, Unit: `"q#":{"method":"roots/list"},`, Tail: `"last":{"method":"roots/list"}}}`}
		expect(t, s, "act", o.times(31), "")
		expect(t, s, "act", o.times(32), "server_error")
		expect(t, s, "act", o.fill(far), "server_error")
	})
	const form = `"message":"m","requestedSchema":{"type":"object","properties":{`
	for name, c := range map[string]struct {
		order
		most int
	}{
		"fields":  {order{Head: form, Unit: `"f#":{"type":"string"},`, Tail: `"last":{"type":"string"}}}`}, 255},
		"options": {order{Head: form + `"f":{"type":"string","enum":[`, Unit: `"#",`, Tail: `"last"]}}}`}, 9999},
		"link":    {order{Head: `"mode":"url","message":"m","url":"https://example.com/`, Unit: "x", Tail: `"`}, 16<<10 - len("https://example.com/")},
		"size":    {order{Head: form + `"f":{"type":"string"}}},"x":"`, Unit: "x", Tail: `"`}, mib - len(`{`+form+`"f":{"type":"string"}}},"x":""}`)},
	} {
		capped(t, name, func(t *testing.T) {
			asked := make(chan struct{}, 3)
			s := obeying(t, mcpruntime.SessionOptions{Prompter: elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
				asked <- struct{}{}
				return elicitation.Response{Action: elicitation.Decline}, nil
			})})
			c.Head, c.Tail = asking+`"q":{"method":"elicitation/create","params":{`+c.Head, c.Tail+"}}}}"
			for _, o := range []order{c.times(c.most), c.times(c.most + 1), c.fill(far)} {
				if expect(t, s, "act", o, ""); len(asked) != 1 {
					t.Fatalf("after %d, the person was asked %d times, want only the first", o.Count, len(asked))
				}
			}
		})
	}
}

func TestResults(t *testing.T) {
	capped(t, "blocks", func(t *testing.T) {
		const block = `{"type":"text","text":"x"}`
		s := obeying(t, mcpruntime.SessionOptions{})
		o := order{Head: `{"content":[`, Unit: block + ",", Tail: block + "]}"}
		for count, want := range map[int]int{10_000: 10_000, 10_002: 10_001} {
			if got := len(expect(t, s, "act", o.times(count-1), "").Full); got != want {
				t.Errorf("%d blocks became %d, want %d", count, got, want)
			}
		}
	})
	capped(t, "event", func(t *testing.T) {
		truncated := make(chan bool, 1)
		s := obeying(t, mcpruntime.SessionOptions{Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
			if e.Kind == mcpruntime.EventCallEnd {
				truncated <- e.Truncated
			}
		})})
		for size, want := range map[int]bool{mib: false, mib + 1: true, far: true} {
			if expect(t, s, "act", text.times(size-len(text.Head+text.Tail)), ""); <-truncated != want {
				t.Errorf("a result of %d bytes: Truncated is not %t", size, want)
			}
		}
	})
	capped(t, "media", func(t *testing.T) {
		const image = `{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="}`
		s := obeying(t, mcpruntime.SessionOptions{})
		o := order{Head: `{"content":[`, Unit: image + ",", Tail: image + "]}"}
		for _, o := range []order{o.times(19), o.times(20), o.fill(far)} {
			res := expect(t, s, "act", o, "")
			shown, _ := json.Marshal(res.Content) // They came from JSON.
			if images := strings.Count(string(shown), `"type":"image"`); images != 20 || (res.Text() == "") != (o.Count == 19) {
				t.Errorf("of %d images the model got %d, and %.100q", o.Count+1, images, res.Text())
			}
		}
	})
}

func TestPromptsAndResources(t *testing.T) {
	capped(t, "prompt", func(t *testing.T) {
		const message = `{"role":"user","content":{"type":"text","text":"x"}}`
		s := obeying(t, mcpruntime.SessionOptions{})
		o := order{Head: `{"messages":[`, Unit: message + ",", Tail: message + "]}"}
		for o, want := range map[order]int{o.times(9999): 10_000, o.times(10_001): 10_001, o.fill(far): 10_001} {
			prepare(t, s, o)
			got, err := resources.NewClient(s, nil).GetPrompt(t.Context(), &resources.PromptRequest{Server: "s", Name: "p"})
			if err != nil {
				t.Fatal(err)
			}
			if len(got.Messages) != want {
				t.Errorf("%d messages became %d, want %d", o.Count+1, len(got.Messages), want)
			}
		}
	})
	capped(t, "nested", func(t *testing.T) {
		s := obeying(t, mcpruntime.SessionOptions{})
		o := order{Head: `{"resources":[{"uri":"a:b","name":"n","_meta":{"a":[`, Unit: "0,", Tail: "0]}}]}"}
		for o, fits := range map[order]bool{o.times(99_900): true, o.times(100_000): false, o.fill(far): false} {
			prepare(t, s, o)
			got, err := resources.NewClient(s, nil).Resources(t.Context(), nil)
			if err != nil {
				t.Fatal(err)
			}
			if len(got.Items) != 1 || (len(got.Problems) == 0) != fits {
				t.Errorf("%d values left %d items and %v", o.Count, len(got.Items), got.Problems)
			}
		}
	})
}

func TestConnections(t *testing.T) {
	capped(t, "default", func(t *testing.T) {
		// A server without sessions or subscriptions needs no socket for each connection.
		url := (&testserver.Server{Version: testserver.Modern, Capabilities: `{"tools":{}}`}).Listen(t)
		m := mcpruntime.NewManager(nil)
		t.Cleanup(func() { _ = m.Close() })
		connect := func(tenant int) error {
			_, err := m.NewSession(t.Context(), &mcpruntime.SessionOptions{
				Tenant:  fmt.Sprint(tenant),
				Servers: []mcpruntime.Server{{Name: "s", HTTP: &mcpruntime.HTTP{URL: url}, Required: true, Sharing: mcpruntime.PerSession}},
			})
			return err
		}
		for tenant := range 4096 {
			if err := connect(tenant); err != nil {
				t.Fatal(err)
			}
		}
		if err := connect(4096); err == nil || !strings.Contains(err.Error(), "Limits.Connections") {
			t.Errorf("one more got %v", err)
		}
	})
}
