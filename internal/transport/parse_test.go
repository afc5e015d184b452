package transport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quiet() Options { return Options{Handler: ignoreAll{}, Logger: slog.New(slog.DiscardHandler)} }

// inPieces reads data at most size bytes at a time.
type inPieces struct {
	data []byte
	size int
}

func (r *inPieces) Read(p []byte) (int, error) {
	if len(r.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.data[:min(len(r.data), r.size)])
	r.data = r.data[n:]
	return n, nil
}

func describe(msgs []Message) string {
	var parts []string
	for _, m := range msgs {
		switch {
		case m.Fault != nil:
			parts = append(parts, fmt.Sprintf("%s %s%s", m.ID, m.Method, m.Fault.Kind))
		case m.Error != nil:
			parts = append(parts, fmt.Sprintf("%s error %d %s", m.ID, m.Error.Code, m.Error.Message))
		default:
			parts = append(parts, fmt.Sprintf("%s %s%s%s", m.ID, m.Method, m.Params, m.Result))
		}
	}
	return strings.Join(parts, "|")
}

var envelopes = map[string]string{
	`{"jsonrpc":"2.0","id":1,"result":{ "b":1e999, "a":9007199254740993 }}`: `1 { "b":1e999, "a":9007199254740993 }`,
	`{"result":null,"id":"1","jsonrpc":"2.0","extra":1}`:                    `"1" null`,
	`{"jsonrpc":"2.0","id":1,"result":2,"error":null,"method":null}`:        `1 2`,
	`{"jsonrpc":"2.0","id":1,"result":null,"error":"no"}`:                   `1 error -32603 no`,
	`{"jsonrpc":"2.0","id":null,"error":{"code":"7","detail":1}}`:           ` error 7 {"code":"7","detail":1}`,
	`{"jsonrpc":"2.0","id":null,"method":"a\/b","params":null}`:             ` a/b`,
	`{"id":1,"result":2}`: `1 2`,
	"\xef\xbb\xbf [{\"jsonrpc\":\"2.0\",\"method\":\"n\"},7,{\"id\":1,\"result\":2}]\r": ` n|1 2`,

	`{"jsonrpc":"2.0","id":1,"result":2} and more`:                                 `1 2`,
	`{"result":{"id":9,"v":NaN},"jsonrpc":"2.0","id":1}`:                           `1 broken`,
	`{"jsonrpc":"2.0","id":1,"result":{"cut":"sho`:                                 `1 broken`,
	`{"jsonrpc":"2.0","id":"a\"b","method":"m","params":[[[[[]]]]]}`:               `"a\"b" (unreadable)too_large`,
	`{"jsonrpc":"2.0","id":1,"result":[[[]]]}`:                                     `1 [[[]]]`,
	`[{"id":1,"result":2},{"result":[[[[]]]],"id":3,"jsonrpc":"2.0"}]`:             `1 2|3 too_large`,
	`{"jsonrpc":"2.0","method":"m","params":{"id":1,"result":[[[[]]]]}}`:           ``,
	`{"jsonrpc":"2.0","id":bad,"result":1}`:                                        ``,
	`{"jsonrpc":"2.0","id":1,"method":7}`:                                          ``,
	`{"level":"error","id":1,"error":"a log record"}`:                              ``,
	`{"error":"a log record"}`:                                                     ``,
	`sending {"jsonrpc":"2.0","id":1,"result":"a log line may quote any message"}`: ``,
}

func TestDecode(t *testing.T) {
	opts := quiet()
	opts.MaxDepth = 4
	for input, want := range envelopes {
		if got := describe(newInbox(opts).decode(nil, frame{data: []byte(input)})); got != want {
			t.Errorf("%s\n got %s\nwant %s", input, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for input := range envelopes {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range newInbox(quiet()).decode(nil, frame{data: data}) {
			for _, raw := range []json.RawMessage{m.ID, m.Params, m.Result} {
				if raw != nil && !json.Valid(raw) {
					t.Fatalf("%q is not valid", raw)
				}
			}
		}
	})
}

func FuzzSkim(f *testing.F) {
	f.Add([]byte(`{"id":5,"s":"\\\"}{"}`), `a"\`, uint8(3))
	f.Fuzz(func(t *testing.T, result []byte, name string, size uint8) {
		id, _ := json.Marshal(name)
		if !json.Valid(result) || len(id) > maxSkimToken {
			return
		}
		var s skimmer
		for piece := range slices.Chunk(fmt.Appendf(nil, `{"result":%s,"jsonrpc":"2.0","id":%s}`, result, id), int(size)+1) {
			s.write(piece)
		}
		if len(s.heads) != 1 || !bytes.Equal(s.heads[0].id, id) || s.heads[0].request {
			t.Fatalf("heads = %+v", s.heads)
		}
	})
}

func TestParseID(t *testing.T) {
	for raw, want := range map[string]int64{`3`: 3, `"3"`: 3, `3.0`: 3, `3e0`: 3, `3.5`: 0, `-3`: 0, `"x"`: 0, `"NaN"`: 0, `"`: 0, ``: 0, `1e99`: 0} {
		if got := ParseID([]byte(raw)); got != want {
			t.Errorf("ParseID(%s) = %d", raw, got)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("a\n\n{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"long\"}\r\n12345678\n123456789\nlast"), uint8(2), uint8(8))
	f.Fuzz(func(t *testing.T, data []byte, size, limit uint8) {
		var got, want []string
		for line := range strings.SplitSeq(string(data), "\n") {
			if len(line) > int(limit) {
				line = "\noversized"
			}
			want = append(want, line)
		}
		_ = readLines(&inPieces{data, int(size) + 1}, int(limit), new(atomic.Bool), func(f frame) {
			if f.oversized {
				f.data = []byte("\noversized")
			}
			got = append(got, string(f.data))
		})
		isEmpty := func(s string) bool { return s == "" }
		if got, want = slices.DeleteFunc(got, isEmpty), slices.DeleteFunc(want, isEmpty); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestOversizedLineIsSkimmedInBoundedMemory(t *testing.T) {
	c := collector{limit: DefaultMaxMessageBytes}
	c.add([]byte(`{"result":"`))
	for piece := bytes.Repeat([]byte("x"), 1<<20); c.skim == nil; {
		c.add(piece)
	}
	piece := bytes.Repeat([]byte("x"), 1<<20)
	if allocs := testing.AllocsPerRun(16, func() { c.add(piece) }); allocs > 0 || c.parts != nil || len(c.last) > 16<<10 {
		t.Errorf("past the limit it makes %v allocations a piece, and holds %d parts and %d bytes", allocs, len(c.parts), len(c.last))
	}
	c.add([]byte(`","jsonrpc":"2.0","id":12}`))
	if got := describe(newInbox(quiet()).decode(nil, c.take())); got != "12 too_large" {
		t.Errorf("got %s", got)
	}
}

func TestBodyLimit(t *testing.T) {
	for _, size := range []int{9999, 10000, 10001} {
		for _, declared := range []int64{-1, int64(size)} {
			f, err := readBody(bytes.NewReader(make([]byte, size)), declared, 10000)
			if err != nil || f.oversized != (size > 10000) || !f.oversized && len(f.data) != size {
				t.Errorf("size %d, declared %d: %d bytes, oversized %t, %v", size, declared, len(f.data), f.oversized, err)
			}
		}
	}
}

func readEvents(r io.Reader, limit int) string {
	var b strings.Builder
	p := newEventParser(limit)
	_ = p.read(&source{r: r}, func(kind string, f frame) bool {
		if f.oversized {
			kind, f.data = "", []byte("oversized")
		}
		fmt.Fprintf(&b, "%s<%s>", kind, f.data)
		return true
	})
	return fmt.Sprintf("%s id=%s retry=%v", &b, p.lastID, p.retry)
}

var eventStreams = map[string]string{
	"event: a\ndata: 1\n\ndata:2\n\n":                "a<1><2> id= retry=0s",
	"data: 1\r\ndata\r\ndata:  2\r\n\r\ndata: 3\r\r": "<1\n\n 2><3> id= retry=0s",
	"\xef\xbb\xbfdata: a:b\n: note\nother: x\n\n":    "<a:b> id= retry=0s",
	"id: 7\nretry: 500\ndata:\n\nretry: x\n\n":       " id=7 retry=500ms",
	"id: 7\n\nid: a\x00\n\nid: 8\ndata: {":           " id=7 retry=0s",
	"id: 7\n\nid\n\n":                                " id= retry=0s",
	"id: 7\ndata: {}":                                "<{}> id=7 retry=0s",
	"data: 123456\ndata: 7890\n\ndata: ok\n\n":       "<oversized><ok> id= retry=0s",
	"datadatadatadatadata: 1\n\n":                    " id= retry=0s",
}

func TestEvents(t *testing.T) {
	for stream, want := range eventStreams {
		if got := readEvents(strings.NewReader(stream), 10); got != want {
			t.Errorf("%q: got %q, want %q", stream, got, want)
		}
	}
	broken := io.MultiReader(strings.NewReader("id: 1\ndata: {}\n"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got := readEvents(broken, 10); got != " id= retry=0s" {
		t.Errorf("an event that was cut off gave %q", got)
	}
}

func FuzzEvents(f *testing.F) {
	for stream := range eventStreams {
		f.Add([]byte(stream), uint8(0), uint8(10))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size, limit uint8) {
		whole := readEvents(bytes.NewReader(stream), int(limit))
		if pieces := readEvents(&inPieces{stream, int(size) + 1}, int(limit)); pieces != whole {
			t.Fatalf("whole: %q, in pieces: %q", whole, pieces)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	const tool = `{"name":"search","description":"Finds \"things\" \u00e9","inputSchema":{"type":"object","properties":{"a":{"maxLength":200,"x":true}}}}`
	for name, result := range map[string]string{
		"small": `{"content":[{"type":"text","text":"ok"}]}`,
		"text":  `{"text":"` + strings.Repeat(`a \"quoted\" line of text with a tab\tand some non-ASCII, é and 世界, in it.\n`, 12000) + `"}`,
		"tools": `{"tools":[` + tool + strings.Repeat(","+tool, 999) + `]}`,
	} {
		b.Run(name, func(b *testing.B) {
			in, f := newInbox(quiet()), frame{data: []byte(`{"jsonrpc":"2.0","id":1,"result":` + result + `}`)}
			b.SetBytes(int64(len(f.data)))
			b.ReportAllocs()
			for b.Loop() {
				in.decode(nil, f)
			}
		})
	}
}
