package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// reply is any output line, as a script would read it.
type reply struct {
	Text      string
	Content   []struct{ Type, Text string }
	Questions []struct{ Kind, Message string }
	Error     struct{ Kind, Message string }
	Tools     []struct {
		Name, Server, Tool, Description string
		InputSchema                     json.RawMessage
		Strict                          bool
	}
	Problems []string
	Servers  []struct{ Name, State, Error string }
}

func (r reply) asked() (kinds []string) {
	for _, q := range r.Questions {
		kinds = append(kinds, q.Kind)
	}
	return kinds
}

// batch runs the lines, and checks that each got one line.
func (l *lab) batch(flags string, lines ...string) (replies []reply) {
	l.Helper()
	out, _ := l.feed(strings.Join(lines, "\n")+"\n", 0, strings.Fields("batch "+flags)...)
	for line := range strings.Lines(out) {
		replies = append(replies, decode[reply](l.T, line))
	}
	if len(replies) != len(lines) {
		l.Fatalf("%d lines out for %d in:\n%.2000s", len(replies), len(lines), out)
	}
	return replies
}

// converse starts a batch, and returns a function that exchanges one line.
func (l *lab) converse(flags ...string) func(line string) reply {
	cmd := l.command(append([]string{"batch"}, flags...)...)
	cmd.Cancel = func() error { return nil } // the end of input ends it
	in, err := cmd.StdinPipe()
	must(l.T, err)
	pipe, err := cmd.StdoutPipe()
	must(l.T, err)
	must(l.T, cmd.Start())
	l.Cleanup(func() {
		in.Close()
		_ = cmd.Wait()
		equal(l.T, cmd.ProcessState.ExitCode(), 0)
	})
	out := bufio.NewReader(pipe)
	return func(line string) reply {
		l.Helper()
		_, err := io.WriteString(in, line+"\n")
		must(l.T, err)
		answer, err := out.ReadString('\n')
		must(l.T, err)
		return decode[reply](l.T, answer)
	}
}

func callLine(tool, arguments string, answers ...string) string {
	return `{"op":"call","server":"s","tool":"` + tool + `","arguments":` + arguments + `,"answers":[` + strings.Join(answers, ",") + `]}`
}

const accept = `{"action":"accept"}`

func TestBatchWritesEmptyListsAndAnswersAnUnfinishedLine(t *testing.T) {
	out, _ := newLab(t, object{}).feed("\ufeff"+`{"op":"tools"}`+"\r\n"+`{"op":"search","query":"x"}`+"\n"+`{"op":"status","later":1}`, 0, "batch")
	equal(t, out, `{"tools":[],"problems":[]}`+"\n"+`{"tools":[]}`+"\n"+`{"servers":[]}`+"\n")
}

func TestBatchGoesOnAfterBadLines(t *testing.T) {
	l, server := labWith(t, "noisy")
	bad := []string{
		"", " \t", "hello", "null", "[]", "7", "{}", `{"op":"dance"}`, `{"op":5}`, `{"op":"tools"} {"op":"tools"}`, "\xff\x00",
		`{"op":"search"}`, `{"op":"search","query":"x","limit":"many"}`, `{"op":"call"}`, `{"op":"call","server":"s"}`,
		`{"op":"call","name":"mcp__s__act","server":"s","tool":"act"}`, callLine("act", "{}", `{"action":"yes"}`),
		callLine("act", "{}", `null`), callLine("act", "{\"a\":\"Jos\xe9\"}"), strings.Repeat("x", 3<<20),
	}
	replies := l.batch("--yes --verbose", append(bad, callLine("echo", `{"v":1}`))...)
	for i, line := range bad {
		if e := replies[i].Error; e.Kind != "bad_request" || e.Message == "" {
			t.Errorf("%.60q got %+v", line, e)
		}
	}
	equal(t, replies[len(bad)].Text, `{"v":1}`)
	equal(t, server.Noted("acts"), nil)
}

func TestBatchLeavesArgumentsToTheSession(t *testing.T) {
	l, server := labWith(t, "plain")
	for _, r := range l.batch("--yes", callLine("act", "[1]"), callLine("act", `"{oops"`), callLine("act", "5")) {
		equal(t, r.Error.Kind, "invalid_arguments")
		equal(t, r.Content[0].Text, r.Text)
	}
	equal(t, server.Noted("acts"), nil)
	for _, r := range l.batch("--yes", callLine("act", "null"), callLine("act", `" "`), `{"op":"call","name":"mcp__s__act"}`) {
		equal(t, r.Text, "done")
	}
}

func TestBatchKeepsNumbersExact(t *testing.T) {
	l, _ := labWith(t, "typed")
	const arguments = `{"n":9007199254740993,"x":1.10,"y":1e400}`
	out, _ := l.feed(`{"op":"tools"}`+"\n"+callLine("echo", arguments), 0, "batch")
	text := testserver.Quote(arguments)
	contains(t, out, `"maximum":9223372036854775807`, "\n"+`{"text":`+text+`,"content":[{"type":"text","text":`+text+`}],"questions":[]}`+"\n")
}

func TestBatchListsDeferredToolsAndProblems(t *testing.T) {
	_, many := child(t, "many", "tool_timout_sec", 1)
	_, dies := child(t, "dies")
	_, off := child(t, "plain", "enabled", false)
	l := newLab(t, object{"s": many, "dies": dies, "off": off, "broken": object{"args": 5}})
	r := l.batch("", `{"op":"tools"}`, `{"op":"status"}`, `{"op":"search","query":"tool7","limit":1}`)
	equal(t, len(r[0].Tools), 150)
	equal(t, len(r[0].Problems), 3)
	contains(t, strings.Join(r[0].Problems, "\n"), "tool_timout_sec", "KEY is not set", `"broken"`)
	var states []string
	for _, s := range r[1].Servers {
		states = append(states, s.Name+" "+s.State)
	}
	equal(t, states, []string{"broken failed", "dies failed", "off disabled", "s connected"})
	equal(t, len(r[2].Tools), 1)
	equal(t, r[2].Tools[0].Name, "mcp__s__tool7")
}

func TestBatchFitsToolsToAProvider(t *testing.T) {
	l, _ := labWith(t, "typed")
	r := l.batch("--provider openai-strict", `{"op":"tools"}`, `{"op":"call","name":"mcp__s__echo","arguments":{"n":null}}`)
	equal(t, r[0].Tools[1].Strict, true)
	contains(t, string(r[0].Tools[1].InputSchema), `"required":["n"]`)
	equal(t, r[1].Text, "{}")
}

func TestBatchPagesThroughALongResult(t *testing.T) {
	l, _ := labWith(t, "returns")
	say := l.converse("--yes")
	cut := say(callLine("act", testserver.Text(strings.Repeat("a", 2<<20)+"MIDDLE"+strings.Repeat("z", 2<<20))))
	lacks(t, cut.Text, "MIDDLE")
	id := regexp.MustCompile(`id ("[^"]+")`).FindStringSubmatch(cut.Text)
	if id == nil {
		t.Fatal("the result names no id to page with")
	}
	page := say(`{"op":"call","name":"read_tool_result","arguments":{"id":` + id[1] + `,"offset":2097150}}`)
	contains(t, page.Text, "aaMIDDLEzz")
	equal(t, len(say(`{"op":"tools"}`).Tools), 3)
}

func TestBatchAnswersQuestionsInOrder(t *testing.T) {
	l, _ := labWith(t, "asks")
	oslo := `{"action":"accept","content":{"city":"Oslo"}}`
	r := l.batch("",
		callLine("act", cityForm, accept, `{"action":"accept","content":{"days":0}}`, oslo, accept),
		callLine("act", cityForm), // the answer left over above is not for this call
		callLine("act", cityForm, accept),
		callLine("act", cityForm, `{"action":"accept","remember":"session"}`, `{"action":"cancel"}`),
		callLine("act", cityForm, oslo),
	)
	equal(t, r[0].asked(), []string{"approval", "form", "form"})
	equal(t, r[0].Questions[1].Message, "Where?")
	contains(t, r[0].Text, `"content":{"city":"Oslo","days":3}`)
	equal(t, r[1].asked(), []string{"approval"})
	equal(t, r[1].Error.Kind, "denied")
	contains(t, r[2].Text, `"action":"decline"`)
	contains(t, r[3].Text, `"action":"cancel"`)
	equal(t, r[4].asked(), []string{"form"})
}

func TestYesStillPutsFormsAndLinksToThePerson(t *testing.T) {
	l, _ := labWith(t, "asks")
	r := l.batch("--yes",
		callLine("act", `{"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}`),
		callLine("act", cityForm),
		callLine("act", `{"mode":"url","message":"Pay","elicitationId":"1","url":"https://example.com/"}`, accept),
	)
	equal(t, [][]string{r[0].asked(), r[1].asked(), r[2].asked()}, [][]string{nil, {"form"}, {"url"}})
	contains(t, r[0].Text, `"action":"accept"`)
	contains(t, r[1].Text, `"action":"decline"`)
	contains(t, r[2].Text, `"action":"accept"`)
}

func TestALateQuestionTakesNoLaterAnswer(t *testing.T) {
	l := newLab(t, nil)
	second := make(chan struct{})
	late := make(chan string, 1)
	// The first server asks, out of the blue, once the second has the next call.
	first := &testserver.Server{OldSSE: true, Act: func(r *testserver.Request) (string, error) {
		after := *r
		after.Context = t.Context()
		go func() {
			<-second
			answer, _ := after.Ask("elicitation/create", cityForm)
			late <- answer
		}()
		return testserver.Text("done"), nil
	}}
	next := &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		close(second)
		stale := <-late
		own, err := r.Ask("elicitation/create", cityForm)
		return testserver.Text(stale + "\n" + own), err
	}}
	l.configure(object{"first": object{"url": first.Listen(t), "type": "sse"}, "s": object{"url": next.Listen(t)}})
	r := l.batch("--yes", `{"op":"call","server":"first","tool":"act"}`, callLine("act", "{}", `{"action":"accept","content":{"city":"Oslo"}}`))
	stale, own, _ := strings.Cut(r[1].Text, "\n")
	contains(t, stale, `"action":"decline"`)
	contains(t, own, "Oslo")
	equal(t, r[1].asked(), []string{"form"})
}

func TestCodexKeys(t *testing.T) {
	_, meta := child(t, "meta")
	_, nested := child(t, "nested")
	_, form := child(t, "custom form")
	r := newLab(t, object{"meta": meta, "s": nested, "form": form}).batch("",
		`{"op":"call","name":"mcp__meta__act","answers":[`+accept+`]}`,
		callLine("act", "{}", accept, accept),
		callLine("act", `{"codex_strict_auto_review":true}`, accept, accept),
		`{"op":"call","name":"mcp__form__act","answers":[`+accept+`,{"action":"accept","content":{"pick":[1]}}]}`,
	)
	contains(t, r[0].Text, `"callId":"call_`, `"threadId"`)
	equal(t, r[1].asked(), []string{"approval", "confirm"})
	contains(t, r[1].Text, `"action":"accept"`)
	equal(t, r[2].asked(), []string{"approval"})
	contains(t, r[2].Text, `"action":"decline"`)
	contains(t, r[3].Text, `"content":{"pick":[1]}`)
}

func FuzzReadLine(f *testing.F) {
	f.Add("a\n\n"+strings.Repeat("b", 20)+"\n"+strings.Repeat("c", 21)+"\nd", uint8(20))
	f.Add(strings.Repeat("e", 32), uint8(3))
	f.Fuzz(func(t *testing.T, input string, limit uint8) {
		r := bufio.NewReaderSize(strings.NewReader(input), 16)
		for want := range strings.Lines(input) {
			want = strings.TrimSuffix(want, "\n")
			got, err := readLine(r, int(limit))
			if len(want) > int(limit) && errors.Is(err, errInputTooLong) {
				continue
			}
			if err != nil || string(got) != want || len(got) > int(limit) {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		if _, err := readLine(r, int(limit)); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last line: %v", err)
		}
	})
}

func FuzzParseRequest(f *testing.F) {
	f.Add([]byte(callLine("act", "[1]", accept)))
	f.Add([]byte(`{"op":"search","query":null}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		req, err := parseRequest(line)
		if err == nil && (req.Op == "" || req.Op == "search" && req.Query == nil || req.Op == "call" && req.Name+req.Tool == "") {
			t.Fatalf("accepted %q", line)
		}
	})
}

func TestOnlyResumeReadsARequestsID(t *testing.T) {
	replies := newLab(t, nil).batch("", `{"op":"status","id":7}`, `{"op":"tools","id":{"of":"mine"}}`, `{"op":"resume","id":7}`)
	equal(t, []string{replies[0].Error.Message, replies[1].Error.Message, replies[2].Error.Kind}, []string{"", "", "bad_request"})
}
