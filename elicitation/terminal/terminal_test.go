package terminal

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func review(t *testing.T, req *elicitation.Request, typed string) (elicitation.Response, string) {
	t.Helper()
	var out strings.Builder
	answer, err := New(strings.NewReader(typed), &out).Review(t.Context(), req)
	if err != nil {
		t.Fatalf("%v after\n%s", err, &out)
	}
	return answer, out.String()
}

func parse(t *testing.T, params string) *elicitation.Request {
	t.Helper()
	req, err := elicitation.Parse([]byte(params))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func approval(value string) *elicitation.Request {
	return &elicitation.Request{
		Kind: elicitation.KindApproval, Remember: []elicitation.Remember{elicitation.RememberSession},
		Approval: &elicitation.Approval{Tool: "run", Arguments: []elicitation.Argument{{Name: "command", Value: json.RawMessage(value)}}},
	}
}

func TestChoicesAreShownWithTheirTitles(t *testing.T) {
	_, out := review(t, parse(t, `{"requestedSchema":{"type":"object","properties":{
		"hero":{"type":"string","default":"h1","oneOf":[{"const":"h1","title":"Ann"},{"const":"h2","title":"Bo"}]},
		"fish":{"type":"array","items":{"anyOf":[{"const":"f1","title":"Cod"},{"const":"f2","title":"Eel"}]}},
		"plain":{"type":"string","enum":["red"]}}}}`), "2\n1,2\n1\ny\n")
	for _, want := range []string{`Default: "h1" (Ann)`, `hero: "h2" (Bo)`, `fish: ["f1","f2"] (Cod, Eel)`, "plain: \"red\"\n"} {
		if !strings.Contains(out, want) {
			t.Errorf("%s is missing from\n%s", want, out)
		}
	}
}

func TestApproval(t *testing.T) {
	for typed, want := range map[string]string{
		"y\n": "accept", " YES \r\n": "accept", "s\n": "acceptsession", "\n": "decline", "c": "cancel",
		"a\nn\n": "decline", "yeah\n": "", "": "",
	} {
		if got, _ := review(t, approval("1"), typed); string(got.Action)+string(got.Remember) != want {
			t.Errorf("%q: got %+v, want %s", typed, got, want)
		}
	}
}

func TestLongArgumentIsNeverCutSilently(t *testing.T) {
	req := approval(`"` + strings.Repeat("x", 5000) + `; the end"`)
	if _, out := review(t, req, "n\n"); strings.Contains(out, "the end") || !strings.Contains(out, "more lines") || !strings.Contains(out, "[v]iew all") {
		t.Errorf("preview:\n%s", out)
	}
	if got, out := review(t, req, "v\ny\n"); !strings.Contains(out, "the end") || got.Action != elicitation.Accept {
		t.Errorf("got %+v after\n%s", got, out)
	}
}

func TestALongFormCanBeReadWhole(t *testing.T) {
	long := strings.Repeat("x", 5000)
	req := parse(t, `{"message":"`+long+` terms","requestedSchema":{"properties":{"a":{"type":"string","default":"`+long+` tail"}}}}`)
	_, out := review(t, req, "\nn\n")
	if _, answers, _ := strings.Cut(out, "Your answers"); strings.Contains(out, "terms") || !strings.Contains(out, "/view") || !strings.Contains(answers, "tail") {
		t.Errorf("preview:\n%s", out)
	}
	if got, out := review(t, req, "/view\nb\ny\n"); !strings.Contains(out, "terms") || string(got.Content) != `{"a":"b"}` {
		t.Errorf("got %s after\n%s", got.Content, out)
	}
}

const tripForm = `{"message":"Plan","requestedSchema":{"required":["city","ok"],"properties":{
	"city":{"type":"string","minLength":2},"days":{"type":"integer","minimum":1,"default":3},"budget":{"type":"number"},"ok":{"type":"boolean"},
	"seat":{"oneOf":[{"const":"w","title":"Window"},{"const":"a","title":"Aisle"}]},"meals":{"type":"array","items":{"enum":["b","l","d"]}},
	"extra":{"type":"object"}}}}`

func TestForm(t *testing.T) {
	for _, c := range []struct{ typed, want string }{
		{"Oslo|||y||||y", `accept{"city":"Oslo","days":3,"ok":true}`},
		{`|x|"A"|0|1.5|+2|much|1.50|maybe|no|3|aisle|1,x|3, b,3|{|{"a":1}||y`,
			`accept{"city":"\"A\"","days":2,"budget":1.5,"ok":false,"seat":"a","meals":["d","b"],"extra":{"a":1}}`},
		{"Oslo|||y|1|-||e||7||||||y", `accept{"city":"Oslo","days":7,"ok":true,"seat":"w","meals":[]}`},
		{"Oslo|||y|||5|||||||{}|y", `accept{"city":"Oslo","days":3,"ok":true,"extra":{}}`},
		{"Oslo|||y||||n", "decline"},
		{"Oslo|/decline", "decline"},
		{"/cancel", "cancel"},
		{"Oslo|||y|||", ""},
	} {
		got, out := review(t, parse(t, tripForm), strings.ReplaceAll(c.typed, "|", "\n")+"\n")
		if string(got.Action)+string(got.Content) != c.want {
			t.Errorf("%s: got %s %s after\n%s", c.typed, got.Action, got.Content, out)
		}
	}
}

func TestOpaqueFormTakesJSON(t *testing.T) {
	req := &elicitation.Request{Kind: elicitation.KindForm, Opaque: true, Schema: json.RawMessage(`{"x-widget":"map"}`)}
	if got, out := review(t, req, "{\"lat\":1}\ny\n"); string(got.Content) != `{"lat":1}` || !strings.Contains(out, "x-widget") {
		t.Errorf("got %s after\n%s", got.Content, out)
	}
}

func TestVerificationAbstains(t *testing.T) {
	if got, _ := review(t, &elicitation.Request{Kind: elicitation.KindVerification}, "y\n"); got.Action != "" {
		t.Errorf("got %+v", got)
	}
}

func TestLinkShowsItsRealSite(t *testing.T) {
	got, out := review(t, parse(t, `{"mode":"url","url":"http://bank.example@xn--e1a.example/a b"}`), "y\n")
	for _, want := range []string{"| http://bank.example@xn--e1a.example/a%20b\n", "| xn--e1a.example\n", "imitate", "before the @", "not encrypted"} {
		if !strings.Contains(out, want) || got.Action != elicitation.Accept {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestServerTextStaysBehindTheBar(t *testing.T) {
	text := "\x1b[2J\r\u202e" + strings.Repeat(" ", 70) + "FORGED\n=== Approval needed FORGED\t" + strings.Repeat("FORGED", 30)
	action := &elicitation.Approval{
		Tool: text, Title: text, Description: text, ConnectorName: text, PluginID: text,
		Arguments: []elicitation.Argument{{Name: text, Value: json.RawMessage(text)}}, Files: []elicitation.File{{Argument: text, Path: text}},
	}
	field := elicitation.Field{Name: text, Description: text, Format: text, Pattern: text, Options: []elicitation.Option{{Title: text}}}
	for _, req := range []*elicitation.Request{
		{Kind: elicitation.KindApproval, Approval: action},
		{Kind: elicitation.KindConfirm, Nested: true, Approval: action},
		{Kind: elicitation.KindForm, Problem: text, Fields: []elicitation.Field{field}},
	} {
		req.Method, req.Message = "elicitation/create", text
		_, out := review(t, req, "")
		if strings.ContainsAny(out, "\x1b\r\t\u202e") || strings.Contains(out, "\n=== ") != (req.Kind == elicitation.KindApproval) {
			t.Errorf("%s:\n%q", req.Kind, out)
		}
		for line := range strings.Lines(out) {
			if strings.Contains(line, "FORGED") && !strings.HasPrefix(line, bar) || utf8.RuneCountInString(line) > 80 {
				t.Errorf("%s: %q", req.Kind, line)
			}
		}
	}
}

func TestEndlessNonsenseEnds(t *testing.T) {
	for _, req := range []*elicitation.Request{approval("1"), parse(t, tripForm)} {
		got, err := New(strings.NewReader(strings.Repeat("?\n", 1000)), io.Discard).Review(t.Context(), req)
		if !errors.Is(err, errNoUsableAnswer) || got.Action != "" {
			t.Errorf("%s: got %+v, %v", req.Kind, got, err)
		}
	}
}

func TestReadsNoFurtherThanItsLine(t *testing.T) {
	in := strings.NewReader("first\nsecond\n")
	if line, err := New(in, io.Discard).ReadLine(t.Context(), "> "); line != "first" || err != nil || in.Len() != len("second\n") {
		t.Errorf("got %q, %v, leaving %d bytes", line, err, in.Len())
	}
}

func TestLateAnswerNeverReachesTheNextQuestion(t *testing.T) {
	for _, typedBeforeNext := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			in, keys := io.Pipe()
			defer keys.Close()
			var out strings.Builder
			p := New(in, &out)
			press := func(line string) {
				if _, err := io.WriteString(keys, line); err != nil {
					t.Fatal(err)
				}
				synctest.Wait()
			}
			results := make(chan string, 2)
			ask := func(ctx context.Context) {
				go func() {
					answer, err := p.Review(ctx, approval("1"))
					if errors.Is(err, context.Canceled) {
						answer.Action += "withdrawn"
					}
					results <- string(answer.Action)
				}()
				synctest.Wait()
			}
			ctx, cancel := context.WithCancel(t.Context())
			ask(ctx)
			if !typedBeforeNext {
				ask(t.Context())
				if n := strings.Count(out.String(), "==="); n != 2 {
					t.Errorf("two questions at once:\n%s", &out)
				}
			}
			cancel()
			synctest.Wait()
			if press("y\n"); typedBeforeNext {
				ask(t.Context())
			}
			press("n\n")
			if first, second := <-results, <-results; first != "withdrawn" || second != "decline" {
				t.Errorf("got %s, then %s", first, second)
			}
		})
	}
}

func FuzzAnswersFitTheForm(f *testing.F) {
	f.Add("Oslo\n2\n1e3\ny\n1\n1,2\n{}\ny\n")
	f.Fuzz(func(t *testing.T, typed string) {
		req := parse(t, tripForm)
		answer, _ := New(strings.NewReader(typed), io.Discard).Review(t.Context(), req)
		if _, err := req.Validate(answer); answer.Action != "" && err != nil {
			t.Fatal(err)
		}
	})
}
