//go:build !race

package overload

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/testserver"
)

const mib = 1 << 20

// order tells the act tool what to send: Head, then Unit repeated Count times, then Tail.
type order struct {
	Head, Unit, Tail string
	Count            int
}

// fill sets Count so that a response has about size bytes.
func (o order) fill(size int) order {
	o.Count = size / len(o.Unit)
	return o
}

// stream writes the response to r piece by piece, so that the server stays small.
func stream(r *testserver.Request, write func(string)) {
	var o order
	if err := json.Unmarshal(r.Arguments, &o); err != nil {
		panic(err)
	}
	write(`{"jsonrpc":"2.0","result":` + o.Head)
	repeat(o.Unit, o.Count, write)
	write(o.Tail + `,"id":` + string(r.ID) + "}\n")
}

func repeat(unit string, count int, write func(string)) {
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
		stream(x.Message, write)
		write("\n")
		return true
	}}
}

// paged lists without end, with so many tools of so many bytes on each page.
func paged(tools, bytes int) *testserver.Server {
	return &testserver.Server{Handlers: map[string]testserver.Handler{"tools/list": func(r *testserver.Request) (string, error) {
		var params struct{ Cursor string }
		_ = json.Unmarshal(r.Params, &params) // The first request has none.
		page, _ := strconv.Atoi(params.Cursor)
		defs := make([]string, tools)
		for i := range defs {
			defs[i] = fmt.Sprintf(`{"name":"t%d_%d","description":"%s"}`, page, i, strings.Repeat("x", bytes))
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
	"replies": {Act: func(r *testserver.Request) (string, error) {
		stream(r, r.Server.Write)
		return "", testserver.ErrSilent
	}},
	"many pages": paged(1, 0),
	"many tools": paged(10_001, 0),
	"big pages":  paged(1, 4*mib),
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
