package paused

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

func goldenRecords() map[string]*Record {
	at, raw := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), func(s string) json.RawMessage { return json.RawMessage(s) }
	waiting := Record{
		Version: 1, ID: "pause_1", Created: at, Expires: at.Add(24 * time.Hour), Sessions: []string{"chat-1", ""}, Inner: []string{"pause_0"},
		Call: Call{
			ID: "call-1", TurnID: "turn-1", Name: "mcp__s__act", Server: "s", Tool: "act", ConnectorID: "cal", Widget: "ui://w", ByModel: true,
			Arguments: raw(`{"n":9007199254740993,"a":"<&>"}`),
		},
	}
	ended := waiting
	ended.Outcome = &Outcome{By: "h", Cancelled: true, Stopped: true, Next: "pause_2", Kind: "denied", Denial: "declined", Error: "no", MayHaveRun: true, Result: raw(`{"content":[]}`)}
	waiting.Lease = &Lease{"h", at}
	waiting.Progress = &Progress{
		Meta: map[string]json.RawMessage{"k": raw("null")}, Model: "m", ModelSettings: map[string]json.RawMessage{"s": raw("1")},
		Sources: []Sources{{history.Attribution{Status: history.StatusComplete, Sources: []history.Source{{Server: "web", Tool: "get", TurnID: "1"}}}, true}},
		Address: "a", Binding: "b", Arguments: raw(`{"f":"path"}`), Uploaded: raw(`{"f":{"id":1}}`), Approved: true,
		Questions: []Question{
			{Request: elicitation.Request{ID: "q1", Kind: elicitation.KindApproval, Approval: &elicitation.Approval{Tool: "act", Arguments: []elicitation.Argument{{Name: "x", Value: raw("null")}}}}},
			{Key: "city", Request: elicitation.Request{ID: "q2", Kind: elicitation.KindForm, Fields: []elicitation.Field{{Name: "open"}, {Name: "bounded", Minimum: "0", Default: raw("null")}}}},
		},
		Answers:    map[string]Answer{"q2": {elicitation.Response{Action: elicitation.Accept}}},
		PollMillis: 500, RelayRounds: true,
		Round:     &Round{Number: 1, Requests: raw(`{"city":{}}`), State: raw(`"s/1"`), Responses: raw(`{"roots":{}}`)},
		Task:      &Task{ID: "t", Old: true, Answered: []string{"k"}, Rounds: 1},
		Suspended: true, ToolState: []byte("\x00\xff"),
	}
	ended.Outcome.Sources = waiting.Progress.Sources
	return map[string]*Record{"waiting-v1.json": &waiting, "ended-v1.json": &ended}
}

func TestGoldenRecords(t *testing.T) {
	for name, want := range goldenRecords() {
		golden, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		got, err := decode("pause_1", golden)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("reading %s: %v (-want +got):\n%s", name, err, diff)
		}
		if written, err := encode(want); err != nil || !bytes.Equal(written, bytes.TrimSpace(golden)) {
			t.Errorf("writing %s: %v\n%s", name, err, written)
		}
	}
}

func TestUnreadableRecords(t *testing.T) {
	good, _ := encode(goldenRecords()["ended-v1.json"])
	for data, want := range map[string]string{
		`{"version":2,"id":7}`: "newer version", ``: "damaged", `{"version":1,"id":"pause_1"}`: "damaged",
		strings.Replace(string(good), "pause_1", "pause_9", 1): "damaged",
	} {
		if _, err := decode("pause_1", []byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", data, err, want)
		}
	}
}

func TestSourcesAreAddedWithoutConflict(t *testing.T) {
	before, after := history.NewRecorder(""), history.NewRecorder("")
	before.RecordSource(history.Source{Server: "notes", Tool: "read", TurnID: "1", InternalContent: true})
	after.RecordSource(history.Source{Server: "notes", Tool: "read", TurnID: "2", InternalContent: true})
	add := func() history.Attribution {
		sources := SourcesOf(before)
		sources.AddTo(after)
		return after.Attribution()
	}
	if got := add(); got.Status != history.StatusComplete || after.HasOutsideContent() {
		t.Errorf("the same source in another turn: %+v", got)
	}
	before.RecordSource(history.Source{Server: "web", Tool: "get", TurnID: "1"})
	if got := add(); len(got.Sources) != 2 || !after.HasOutsideContent() {
		t.Errorf("an outside source: %+v", got)
	}
	_ = before.Restore(nil)
	if got := add(); got.ErrorReason != history.ReasonMissingCheckpoint {
		t.Errorf("an unknown past: %+v", got)
	}
}
