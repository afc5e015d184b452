package content

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// summary spells each block on one line.
func summary(blocks []mcp.Content) []string {
	var lines []string
	for _, block := range blocks {
		switch b := block.(type) {
		case *mcp.TextContent:
			lines = append(lines, b.Text)
		case *mcp.ImageContent:
			lines = append(lines, fmt.Sprintf("image %s %x", b.MIMEType, b.Data))
		case *mcp.AudioContent:
			lines = append(lines, fmt.Sprintf("audio %s %x", b.MIMEType, b.Data))
		case *mcp.ResourceLink:
			lines = append(lines, "link "+b.Name+" "+b.URI)
		case *mcp.EmbeddedResource:
			r := b.Resource
			lines = append(lines, fmt.Sprintf("resource %s %s %q %x", r.URI, r.MIMEType, r.Text, r.Blob))
		}
	}
	return lines
}

var decodeCases = []struct {
	name, result string
	want         []string
	isError      bool
}{
	{"text", `{"content":[{"text":"a\né","type":"text"}],"isError":false}`, []string{"a\né"}, false},
	{"nothing", `{"content":null,"structuredContent":null}`, nil, false},
	{"bad blocks cost only themselves", `{"content":[null,{"type":"hologram"},{"type":"text"},{"type":"text","text":"ok"}]}`, []string{
		"[Left out: a null block.]", `[Left out: a block of the unknown type "hologram".]`, "[Left out: a text block with no text.]", "ok",
	}, false},
	{"wrongly typed extras", `{"content":[{"type":"text","text":"ok","annotations":{"priority":"high"},"_meta":3},
		{"type":"resource_link","uri":"u:1","name":"n","size":"big","icons":{}}]}`, []string{"ok", "link n u:1"}, false},
	{"text that is not a string", `{"content":[{"type":"text","text":{"n":12345678901234567890}},7,{"id":1}]}`,
		[]string{`{"n":12345678901234567890}`, "7", `{"id":1}`}, false},
	{"base64 of each sort", `{"content":[{"type":"image","mimeType":"a/b","data":"+/8="},{"type":"image","mimeType":"a/b","data":"-_8"},
		{"type":"audio","data":"data:c/d;base64,+/\n8="},{"type":"image","mimeType":"a/b","data":"!"}]}`,
		[]string{"image a/b fbff", "image a/b fbff", "audio c/d fbff", "[Left out: an image block (a/b) whose data is not base64.]"}, false},
	{"resources", `{"content":[{"type":"resource","resource":{"uri":"u:1","text":"t"}},{"type":"resource","uri":"u:2","blob":"AA"},
		{"type":"resource","resource":{"uri":"u:3"}}]}`,
		[]string{`resource u:1  "t" `, `resource u:2  "" 00`, "[Left out: a resource (u:3) with no content.]"}, false},
	{"bare string", `{"content":"no","isError":"True"}`, []string{"no"}, true},
	{"bare block", `{"content":{"type":"text","text":"ok"},"isError":"false"}`, []string{"ok"}, false},
	{"legacy value", `{"toolResult":{"n":1}}`, []string{`{"n":1}`}, false},
	{"legacy result", `{"toolResult":{"content":[{"type":"text","text":"no"}],"isError":true}}`, []string{"no"}, true},
	{"data beside a summary", `{"content":["2 rows"],"structuredContent":{"rows":[1,2]}}`, []string{"2 rows", `{"rows":[1,2]}`}, false},
	{"escaped data", `{"structuredContent":{"\u6771":["\ud83d\ude00\"", "\\u0041",1.0]}}`, []string{`{"東":["😀\"", "\\u0041",1.0]}`}, false},
	{"a list spread over blocks", `{"content":["{\"a\": 1}","b"],"structuredContent":{"result":[{"a":1},"b"]}}`, []string{`{"a": 1}`, "b"}, false},
	{"a list partly spread", `{"content":["a"],"structuredContent":{"result":["a","b"]}}`, []string{"a", `{"result":["a","b"]}`}, false},
	{"data repeated", `{"content":[" {\"b\": 2,\n\"a\":1}"],"structuredContent":{"a":1,"b":2}}`, []string{" {\"b\": 2,\n\"a\":1}"}, false},
	{"data nearly repeated", `{"content":["{\"a\":9007199254740992}"],"structuredContent":{"a":9007199254740993}}`,
		[]string{`{"a":9007199254740992}`, `{"a":9007199254740993}`}, false},
	{"text wrapped as data", `{"content":["hi"],"structuredContent":{"result":"hi"}}`, []string{"hi"}, false},
	{"text that is one field", `{"content":["hi"],"structuredContent":{"result":"hi","n":1}}`, []string{"hi", `{"result":"hi","n":1}`}, false},
}

func TestDecode(t *testing.T) {
	for _, c := range decodeCases {
		t.Run(c.name, func(t *testing.T) {
			d := Decode([]byte(c.result))
			if diff := cmp.Diff(c.want, summary(d.Blocks)); diff != "" || d.IsError != c.isError {
				t.Errorf("IsError = %v; blocks (-want +got):\n%s", d.IsError, diff)
			}
		})
	}
}

func TestDecodeKeepsMetadata(t *testing.T) {
	d := Decode([]byte(`{"_meta":{"k":1},"content":[{"type":"text","text":"a","annotations":{"priority":0.5},"_meta":{"n":9007199254740993}}]}`))
	got, _ := json.Marshal(d.Blocks[0])
	if want := `{"type":"text","text":"a","_meta":{"n":9007199254740993},"annotations":{"priority":0.5}}`; string(got) != want || string(d.Meta) != `{"k":1}` {
		t.Errorf("block %s, meta %s", got, d.Meta)
	}
}

func TestDecodeResource(t *testing.T) {
	got := summary(DecodeResource([]byte(`{"contents":[{"uri":"u:1","mimeType":"text/x","text":""},null,{"uri":"u:2","blob":"AQ=="},{"uri":"u:3","blob":4}]}`)))
	want := []string{`resource u:1 text/x "" `, "[Left out: a resource with no content.]", `resource u:2  "" 01`, "[Left out: a resource (u:3) whose blob is not base64.]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWithStructuredLeavesItsInputAlone(t *testing.T) {
	backing := []mcp.Content{text("a"), text("b")}
	WithStructured(backing[:1], []byte(`{}`))
	if got := summary(backing); got[1] != "b" {
		t.Errorf("the caller's array became %q", got)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range decodeCases {
		f.Add([]byte(c.result), uint8(60))
	}
	f.Fuzz(func(t *testing.T, result []byte, budget uint8) {
		if !json.Valid(result) {
			return
		}
		shaped := Shape(append(Decode(result).Blocks, DecodeResource(result)...), Options{MaxBytes: int(budget) + 1})
		if size := textSize(shaped); size > int(budget)+1 {
			t.Errorf("%d bytes of text", size)
		}
		if _, err := json.Marshal(shaped); err != nil {
			t.Error(err)
		}
	})
}

func BenchmarkDecodeAndShape(b *testing.B) {
	const line = `Zoë said \"hello\" to the 世界 and went on for a while.\n`
	for name, text := range map[string]string{"small": "hello", "1MiB": strings.Repeat(line, 1<<20/len(line))} {
		result := []byte(`{"content":[{"type":"text","text":"` + text + `"}]}`)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Shape(Decode(result).Blocks, Options{MaxBytes: 64 << 10})
			}
		})
	}
}

func TestBlocksPastTheLimitKeepTheirText(t *testing.T) {
	blocks := Decode([]byte(`{"content":[` + strings.Repeat(`{"text":"x"},`, maxDecoded) + `{"text":"a"},{"type":"image"},{"text":"b"}]}`)).Blocks
	want := []mcp.Content{&mcp.TextContent{Text: "a\nb"}, note("1 more blocks, since a result may have 10000")}
	if diff := cmp.Diff(want, blocks[maxDecoded:]); diff != "" {
		t.Error(diff)
	}
}

func TestExtrasOfAllBlocksShareOneLimit(t *testing.T) {
	const block = `{"text":"x","_meta":{"k":"%s"}}`
	for size, kept := range map[int]int{1 << 20: 1, 1<<20 + 1: 0} {
		result := fmt.Sprintf(`{"content":[`+block+","+block+"]}", strings.Repeat("x", size-2*len(`{"k":""}`)), "")
		if got := len(Decode([]byte(result)).Blocks[1].(*mcp.TextContent).Meta); got != kept {
			t.Errorf("with %d bytes the last block has %d keys of _meta, want %d", size, got, kept)
		}
	}
}
