//go:build long && !race

package overload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

const (
	mib           = 1 << 20
	greetingOrder = "OVERLOAD_GREETING"
)

// order tells the act tool what to send: Head, then Unit repeated Count times,
// then Tail. A # in Unit is numbered.
type order struct {
	Head, Unit, Tail string
	Count            int
	// Error makes it the response's error, and not its result.
	Error bool
	// Later keeps it for the requests that are no tool call.
	Later bool
}

// times sets Count.
func (o order) times(count int) order {
	o.Count = count
	return o
}

// fill sets Count so that a response has about size bytes.
func (o order) fill(size int) order {
	return o.times(size / len(strings.Replace(o.Unit, "#", "1000000", 1)))
}

func orderOf(r *testserver.Request) (o order) {
	if err := json.Unmarshal(r.Arguments, &o); err != nil {
		panic(err)
	}
	return o
}

// stream writes the response to r piece by piece, so that the server stays small.
func (o order) stream(r *testserver.Request, write func(string)) {
	member := "result"
	if o.Error {
		member = "error"
	}
	write(`{"jsonrpc":"2.0","` + member + `":` + o.Head)
	repeat(o.Unit, o.Count, write)
	write(o.Tail + `,"id":` + string(r.ID) + "}\n")
}

func repeat(unit string, count int, write func(string)) {
	if before, after, numbered := strings.Cut(unit, "#"); numbered {
		var chunk []byte
		for i := range count {
			if chunk = fmt.Append(chunk, before, i, after); len(chunk) >= mib || i == count-1 {
				write(string(chunk))
				chunk = chunk[:0]
			}
		}
		return
	}
	each := max(mib/len(unit), 1)
	chunk := strings.Repeat(unit, each)
	for ; count >= each; count -= each {
		write(chunk)
	}
	write(chunk[:count*len(unit)])
}

func overHTTP(events bool) *testserver.Server {
	return &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		if x.Message.Name != "act" {
			return false
		}
		write := func(text string) { _, _ = x.W.Write([]byte(text)) } // The client may hang up.
		if x.W.Header().Set("Content-Type", "application/json"); events {
			x.W.Header().Set("Content-Type", "text/event-stream")
			write("data: ")
		}
		orderOf(x.Message).stream(x.Message, write)
		write("\n")
		return true
	}}
}

// obedient sends what it is ordered to. A call that comes back with answers succeeds.
func obedient() *testserver.Server {
	var kept atomic.Pointer[order]
	later := func(r *testserver.Request) (string, error) {
		o := kept.Load()
		if o == nil {
			return r.Server.Default(r)
		}
		o.stream(r, r.Server.Write)
		return "", testserver.ErrSilent
	}
	return &testserver.Server{
		Capabilities: `{"tools":{},"prompts":{},"resources":{},"completions":{}}`,
		Handlers: map[string]testserver.Handler{
			"tools/list": later, "prompts/get": later, "resources/list": later, "resources/read": later, "completion/complete": later,
			"prompts/list": later, "resources/templates/list": later,
		},
		Act: func(r *testserver.Request) (string, error) {
			switch o := orderOf(r); {
			case o.Later:
				kept.Store(&o)
			case !bytes.Contains(r.Params, []byte(`"inputResponses"`)):
				o.stream(r, r.Server.Write)
				return "", testserver.ErrSilent
			}
			return testserver.Text("done"), nil
		},
	}
}

// greeting answers the handshake as the order in its environment says.
func greeting(version, method string) *testserver.Server {
	return &testserver.Server{Version: version, Handlers: map[string]testserver.Handler{method: func(r *testserver.Request) (string, error) {
		r.Arguments = []byte(os.Getenv(greetingOrder))
		orderOf(r).stream(r, r.Server.Write)
		return "", testserver.ErrSilent
	}}}
}

// paged lists without end, with so many tools of so many bytes on each page.
func paged(tools, size int) *testserver.Server {
	return &testserver.Server{Handlers: map[string]testserver.Handler{"tools/list": func(r *testserver.Request) (string, error) {
		var params struct{ Cursor string }
		_ = json.Unmarshal(r.Params, &params) // The first request has none.
		page, _ := strconv.Atoi(params.Cursor)
		defs := make([]string, tools)
		for i := range defs {
			defs[i] = fmt.Sprintf(`{"name":"t%d_%d","description":"%s"}`, page, i, strings.Repeat("x", size))
		}
		return fmt.Sprintf(`{"tools":[%s],"nextCursor":"%d"}`, strings.Join(defs, ","), page+1), nil
	}}}
}

// flooding sends a message many times before it answers. The text ID in it is numbered.
func flooding(message func(*testserver.Request) string, count int) *testserver.Server {
	return &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		line := message(r) + "\n"
		for i := range count {
			r.Server.Write(strings.Replace(line, "ID", strconv.Itoa(i), 1))
		}
		return testserver.Text("done"), nil
	}}
}

var scenarios = map[string]*testserver.Server{
	"replies":      obedient(),
	"old greeting": greeting(testserver.Legacy, "initialize"),
	"new greeting": greeting(testserver.Modern, "server/discover"),
	"many pages":   paged(1, 0),
	"many tools":   paged(10_001, 0),
	"big pages":    paged(1, 4*mib),
	"stderr": {Act: func(*testserver.Request) (string, error) {
		repeat("x", 1024*mib, func(text string) { _, _ = os.Stderr.WriteString(text) })
		os.Exit(1)
		return "", nil
	}},
	"logs": flooding(func(*testserver.Request) string {
		return `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"` + strings.Repeat("x", 60<<10) + `"}}`
	}, 10_000),
	"progress": flooding(func(r *testserver.Request) string {
		return `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":ID,"progressToken":` +
			string(r.Meta["progressToken"]) + `,"message":"` + strings.Repeat("x", 60<<10) + `"}}`
	}, 10_000),
	"questions": flooding(func(*testserver.Request) string {
		return `{"jsonrpc":"2.0","id":"qID","method":"elicitation/create","params":{"requestedSchema":{"type":"object","properties":{"a":{"type":"string"}}},` +
			`"message":"` + strings.Repeat("x", mib-1000) + `"}}`
	}, 700),
	"rounds": {Version: testserver.Modern, Act: testserver.Reply(`{"resultType":"input_required","inputRequests":{"r":{"method":"roots/list"}}}`)},
}
