package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// textResult returns a result with one text block, and extra fields after it.
func textResult(text, extra string) json.RawMessage {
	quoted, _ := json.Marshal(text)
	return fmt.Appendf(nil, `{"content":[{"type":"text","text":%s}]%s}`, quoted, extra)
}

func TestManySmallValuesAreNotDecoded(t *testing.T) {
	var keys strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&keys, `,"%d":0`, i)
	}
	result := json.RawMessage(`{"content":[` + strings.Repeat("{},", 100_000) + `0]` + keys.String() + `}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	preview, _ := Preview(result, nil)
	listing := DeferOutput([]Item{{ID: "1", Status: ItemCompleted, Result: result}}, nil)
	runtime.ReadMemStats(&after)
	if !json.Valid(preview) || listing[0].OutputDeferred {
		t.Errorf("the preview is %.80s, and deferred is %v", preview, listing[0].OutputDeferred)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 8*uint64(len(result)) {
		t.Errorf("a result of %d bytes took %d", len(result), used)
	}
}

type previewed struct {
	Content           []struct{ Type, Text string }
	StructuredContent json.RawMessage
	IsError           bool
}

func mustCut(t *testing.T, result []byte, limit int) (p previewed) {
	t.Helper()
	data, whole := Preview(result, &PreviewOptions{MaxBytes: limit})
	if err := json.Unmarshal(data, &p); err != nil || whole || len(data) > limit {
		t.Fatalf("%d bytes for a limit of %d, whole %v, %v", len(data), limit, whole, err)
	}
	return p
}

func TestPreviewLimits(t *testing.T) {
	const extra = `, "z":9007199254740993`
	for limit, opts := range map[int]*PreviewOptions{64 << 10: nil, 256: {MaxBytes: 1}, 1000: {MaxBytes: 1000}} {
		fits := strings.Repeat("x", limit-len(textResult("", extra)))
		if got, whole := Preview(textResult(fits, extra), opts); !whole || string(got) != string(textResult(fits, extra)) {
			t.Errorf("a result of exactly %d bytes was changed", limit)
		}
		if got, whole := Preview(textResult(fits+"x", extra), opts); whole || len(got) > limit {
			t.Errorf("a result over %d bytes gave %d, whole %v", limit, len(got), whole)
		}
	}
}

func TestPreviewCutsTheMiddleOfPlainText(t *testing.T) {
	note := regexp.MustCompile(`(?s)^(.+)\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n(.+)$`)
	for _, unit := range []string{"a", "\"\\\n", "\x01", "日本", "😀", "<\u2028>"} {
		text := "start" + strings.Repeat(unit, 5000) + "end"
		p := mustCut(t, textResult(text, `,"isError":true`), 1000)
		m := note.FindStringSubmatch(p.Content[0].Text)
		if m == nil || !p.IsError || p.Content[0].Type != "text" {
			t.Fatalf("%q: got %+v", unit, p)
		}
		omitted, _ := strconv.Atoi(m[2])
		if !strings.HasPrefix(text, m[1]) || !strings.HasSuffix(text, m[3]) || len(m[1])+omitted+len(m[3]) != len(text) || min(len(m[1]), len(m[3])) < 70 {
			t.Errorf("%q: got %q", unit, m[0])
		}
	}
}

func TestPreviewOfOtherContent(t *testing.T) {
	big := strings.Repeat("A", 5000)
	p := mustCut(t, []byte(`{"content":[{"type":"text","text":"denied"},{"type":"image","mimeType":"image/png","data":"`+big+`"},
		{"type":"resource_link","uri":"file:///a"},{"type":"resource","resource":{"uri":"file:///b","text":"body"}},{"type":"text","text":7},"bare"],
		"structuredContent":{"b":9007199254740993,"a":1},"isError":true}`), 1000)
	equal(t, "text", p.Content[0].Text, "denied\n[image image/png omitted]\n[resource_link file:///a]\n[resource file:///b]\nbody\n7\nbare")
	equal(t, "the rest", fmt.Sprint(len(p.Content), string(p.StructuredContent), p.IsError), `1{"b":9007199254740993,"a":1}true`)

	p = mustCut(t, textResult("the error's text", `,"isError":true,"structuredContent":{"rows":"`+big+`"}`), 1000)
	if len(p.Content) != 2 || p.Content[0].Text != "the error's text" || !strings.HasPrefix(p.Content[1].Text, `{"rows":"AAA`) || p.StructuredContent != nil || !p.IsError {
		t.Errorf("with large structured content: %+v", p)
	}
	p = mustCut(t, []byte(`not "JSON"`), 1000)
	if p.Content[0].Text != `not "JSON"` || p.IsError {
		t.Errorf("with no JSON: %+v", p)
	}
}

func FuzzPreview(f *testing.F) {
	f.Add([]byte(textResult(strings.Repeat("é\n", 200), `,"isError":true,"structuredContent":{"a":1}`)), uint8(0))
	f.Add([]byte(textResult("a", `,"structuredContent":["`+strings.Repeat(`\"`, 200)+`"]`)), uint8(9))
	f.Add([]byte(strings.Repeat("\xff", 300)), uint8(1))
	f.Add([]byte(nil), uint8(0))
	f.Fuzz(func(t *testing.T, result []byte, slack uint8) {
		limit := minPreviewBytes + int(slack)
		got, _ := Preview(result, &PreviewOptions{MaxBytes: limit})
		if len(got) > limit || !rawjson.IsObject(validJSON(got)) || utf8.Valid(result) && !utf8.Valid(got) || failed(validJSON(got)) != failed(validJSON(result)) {
			t.Errorf("got %d bytes for a limit of %d: %s", len(got), limit, got)
		}
	})
}

func TestDeferralRules(t *testing.T) {
	result := func(r json.RawMessage) func(*Item) { return func(i *Item) { i.Result = r } }
	content := func(blocks string) func(*Item) { return result([]byte(`{"content":[` + blocks + `]}`)) }
	const plain = `{"type":"text","text":"a"}`
	for deferred, cases := range map[bool]map[string]func(*Item){
		true: {
			"plain text":    func(*Item) {},
			"two blocks":    content(plain + "," + plain),
			"null fields":   result(textResult("a", `,"isError":false,"structuredContent":null,"_meta":{"other":1}`)),
			"a later brace": result(textResult("see {this}", "")),
		},
		false: {
			"in progress":     func(i *Item) { i.Status = ItemInProgress },
			"failed":          func(i *Item) { i.Status = ItemFailed },
			"an error":        func(i *Item) { i.Error = "timeout" },
			"a tool's widget": func(i *Item) { i.WidgetURI = "ui://w" },
			"exempt server":   func(i *Item) { i.Server = "repl" },
			"no id":           func(i *Item) { i.ID = "" },
			"a shared id":     func(i *Item) { i.ID = "other" },
			"no result":       result(nil),
			"a tool's error":  result(textResult("a", `,"isError":true`)),
			"an odd isError":  result(textResult("a", `,"isError":"true"`)),
			"structured":      result(textResult("a", `,"structuredContent":{}`)),
			"widget":          result(textResult("a", `,"_meta":{"ui":{"resourceUri":"ui://w"}}`)),
			"flat widget":     result(textResult("a", `,"_meta":{"ui/resourceUri":"ui://w"}`)),
			"template widget": result(textResult("a", `,"_meta":{"openai/outputTemplate":"ui://w"}`)),
			"blank":           result(textResult(" \n", "")),
			"JSON object":     result(textResult("\n {", "")),
			"JSON array":      result(textResult("\ufeff[1]", "")),
			"code fence":      result(textResult("```go", "")),
			"tilde fence":     result(textResult("~~~", "")),
			"no content":      content(""),
			"an image":        content(plain + `,{"type":"image","text":"a"}`),
			"annotated":       content(`{"type":"text","text":"a","annotations":{"priority":1}}`),
			"block metadata":  content(`{"type":"text","text":"a","_meta":{}}`),
		},
	} {
		for name, change := range cases {
			item := Item{ID: "c", TurnID: "1", Server: "s", Tool: "a", ConnectorID: "app", Status: ItemCompleted, Arguments: []byte(`{}`), Result: textResult("a", "")}
			change(&item)
			stored, want := []Item{item, {ID: "other"}}, item
			listing := DeferOutput(stored, &DeferOptions{ExemptServers: []string{"repl"}})
			if deferred {
				want.Result, want.OutputDeferred = nil, true
				output, _ := FetchOutput(stored, item.ID)
				equal(t, name+": fetched", output, item.Result)
			}
			equal(t, name, listing[0], want)
			equal(t, name+": stored", stored[0], item)
		}
	}
}

func TestFetchOutputNeedsOneStoredResult(t *testing.T) {
	r := textResult("a", "")
	stored := []Item{{ID: "twice", Result: r}, {ID: "twice", Result: r}, {ID: "running"}, {Result: r}}
	for _, id := range []string{"twice", "running", "", "unknown"} {
		if got, err := FetchOutput(stored, id); !errors.Is(err, ErrNoOutput) {
			t.Errorf("FetchOutput(%q) = %s, %v", id, got, err)
		}
	}
}

func TestAPreviewIsDeferredOnlyIfTheWholeWouldBe(t *testing.T) {
	long := `{"type":"text","text":"` + strings.Repeat("line ", 1000) + `"`
	for result, want := range map[string]bool{
		`{"content":[` + long + `}]}`: true,
		`{"content":[` + long + `},{"type":"image","mimeType":"image/png","data":"AA=="}]}`: false,
		`{"content":[` + long + `,"annotations":{"audience":["user"]}}]}`:                   false,
		`{"content":[` + long + `}],"_meta":{"ui":{"resourceUri":"ui://w"}}}`:               false,
		`{"content":[` + long + `}],"structuredContent":{"rows":1}}`:                        false,
	} {
		preview := json.RawMessage(result)
		for _, limit := range []int{1000, 256} { // A preview of a preview too.
			preview, _ = Preview(preview, &PreviewOptions{MaxBytes: limit})
			listing := DeferOutput([]Item{{ID: "c", Status: ItemCompleted, Result: preview}}, nil)
			if listing[0].OutputDeferred != want || len(preview) > limit {
				t.Errorf("deferred is %v for %d bytes: %s", !want, len(preview), preview)
			}
		}
	}
}
