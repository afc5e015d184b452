package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func source(tool, turn string) Source { return Source{Server: "s", Tool: tool, TurnID: turn} }

func TestSourcesKeepTheirFirstTurnAndOrder(t *testing.T) {
	r := NewRecorder("")
	data, _ := json.Marshal(r.Attribution())
	equal(t, "at first", string(data), `{"status":"none"}`)
	connector, plugin := source("b", "3"), source("b", "4")
	connector.ConnectorID, plugin.PluginID = "c", "p"
	for _, s := range []Source{source("b", "1"), source("a", "2"), source("b", "2"), connector, plugin} {
		r.RecordSource(s)
	}
	r.Attribution().Sources[0].Tool = "a snapshot is a copy"
	equal(t, "attribution", r.Attribution(), Attribution{Status: StatusComplete, Sources: []Source{source("b", "1"), source("a", "2"), connector, plugin}})
}

func TestInvalidSource(t *testing.T) {
	for _, bad := range []Source{{Tool: "a", TurnID: "1"}, source("", "1"), source("a", ""), source("\xff", "1"), source(strings.Repeat("x", maxSourceBytes), "1")} {
		r := NewRecorder("")
		r.RecordSource(source("a", "1"))
		r.RecordSource(bad)
		_ = r.Restore(nil) // a second error does not replace the first
		r.RecordSource(source("b", "2"))
		equal(t, "attribution", r.Attribution(), Attribution{StatusError, ReasonSourceInvalid, []Source{source("a", "1"), source("b", "2")}})
	}
}

func TestSourcesAreBounded(t *testing.T) {
	r := NewRecorder("")
	for i := range 4096 {
		r.RecordSource(source(fmt.Sprint(i), "1"))
	}
	equal(t, "status when full", r.Attribution().Status, StatusComplete)
	r.RecordSource(source("one more", "1"))
	if a := r.Attribution(); a.ErrorReason != ReasonSourceInvalid || len(a.Sources) != 4096 {
		t.Errorf("reason %q with %d sources", a.ErrorReason, len(a.Sources))
	}
}

func TestSourcesAreBoundedInBytes(t *testing.T) {
	for size, want := range map[int]Status{256 << 10: StatusComplete, 256<<10 + 1: StatusError} {
		r := NewRecorder("")
		r.RecordSource(source("a", "1"))
		r.RecordSource(source(strings.Repeat("x", size-len("sa1s1")), "1"))
		equal(t, fmt.Sprint(size, " bytes"), reload(t, r).Attribution().Status, want)
	}
}

func TestStoredAttribution(t *testing.T) {
	const one = `{"server_name":"s","tool_name":"a","first_turn_id":"1"}`
	kept := []Source{source("a", "1")}
	refused := Attribution{StatusError, ReasonCheckpointInvalid, nil}
	cases := map[string]Attribution{
		`{"status":"none"}`: {Status: StatusNone},
		`{"status":"complete","sources":[` + one + `,` + one + `]}`:                                   {StatusComplete, "", kept},
		`{"status":"complete","sources":[` + one + `,` + strings.Replace(one, `"1"`, `"2"`, 1) + `]}`: {StatusError, ReasonSourceConflict, kept},
		`{"status":"attribution_error","sources":[` + one + `]}`:                                      {StatusError, ReasonRestoredUnknown, kept},
		`{}`: refused, `[]`: refused, `{"status":"partial"}`: refused, `{"status":"complete"}`: refused,
		`{"status":"none","sources":[` + one + `]}`:                       refused,
		`{"status":"complete","sources":[` + one + `,{"tool_name":"b"}]}`: refused,
	}
	for _, reason := range []ErrorReason{"history_missing_checkpoint", "checkpoint_invalid", "checkpoint_source_conflict", "source_invalid", "recorder_poisoned", "restored_error_unknown"} {
		cases[fmt.Sprintf(`{"status":"attribution_error","error_reason":%q}`, reason)] = Attribution{StatusError, reason, nil}
	}
	for _, odd := range []string{`null`, `""`, `7`, `{"a":[]}`, `"from_the_future"`, `"payload_too_large"`, `"serialization_failed"`} {
		cases[`{"status":"attribution_error","error_reason":`+odd+`}`] = Attribution{StatusError, "restored_error_unknown", nil}
		cases[`{"status":"complete","error_reason":`+odd+`,"sources":[`+one+`]}`] = Attribution{StatusComplete, "", kept}
	}
	for text, want := range cases {
		imported, restored := NewRecorder(""), NewRecorder("")
		for r, err := range map[*Recorder]error{
			imported: imported.ImportAttribution([]byte(text)),
			restored: restored.Restore(fmt.Appendf(nil, `{"version":1,"tenant":%q,"trusted_only":%v,"mcp_attribution":%s}`, digest(""), want.Sources == nil, text)),
		} {
			equal(t, text, r.Attribution(), want)
			equal(t, text+" is refused", errors.Is(err, ErrCheckpointInvalid), want.ErrorReason == ReasonCheckpointInvalid && !strings.Contains(text, "error_reason"))
			equal(t, text+" has outside content", r.HasOutsideContent(), want.Status != StatusNone)
		}
	}
}

func TestOutsideContent(t *testing.T) {
	r, s := NewRecorder(""), Source{Server: "s", Tool: "a", TurnID: "1", InternalContent: true}
	r.BeginTurn("1")
	r.RecordSource(s)
	equal(t, "after a trusted call", r.HasOutsideContent() || reload(t, r).HasOutsideContent(), false)
	s.InternalContent = false
	r.RecordSource(s)
	s.InternalContent = true
	r.RecordSource(s)
	r.Rollback(1)
	equal(t, "after an untrusted call", r.HasOutsideContent() && reload(t, r).HasOutsideContent() && r.Fork(nil).HasOutsideContent(), true)
}

func TestRequestMetadataDestinations(t *testing.T) {
	allow, err := NewAllowList("API.example.com", "alt.example.com:8443", "*.models.example", "[2001:db8::1]", "kk.example")
	if err != nil {
		t.Fatal(err)
	}
	a := Attribution{Status: StatusNone}
	for destination, want := range map[string]bool{
		"https://api.example.com/v1": true, "WSS://Api.Example.com.:443": true, "https://alt.example.com:8443": true,
		"https://a.b.models.example": true, "https://[2001:db8::1]/": true,
		"http://api.example.com": false, "ws://api.example.com": false, "api.example.com": false, "": false, "https://": false,
		"https://api.example.com:8443": false, "https://alt.example.com": false, "https://models.example": false,
		"https://xmodels.example": false, "https://.models.example": false, "https://x.api.example.com": false,
		"https://api.example.com.other.example": false, "https://api.example.com@other.example": false,
		"https://user@api.example.com": false, "https://other.example/api.example.com": false, "https://\u212ak.example": false,
	} {
		if data, ok := a.RequestMetadata(destination, allow); ok != want || ok != (data != nil) {
			t.Errorf("%q: %s, %v", destination, data, ok)
		}
	}
	if _, ok := a.RequestMetadata("https://api.example.com", nil); ok {
		t.Error("a nil list allowed a destination")
	}
	for _, bad := range []string{"", "*", "*.", "a.*.example", ".example", "https://a.example", "a.example/v1", "u:s3cret@a.example", "a.example:99999", "*.192.0.2.1"} {
		if _, err := NewAllowList(bad); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("NewAllowList(%q): %v", bad, err)
		}
	}
}

func TestRequestMetadataIsWholeOrAnError(t *testing.T) {
	allow, _ := NewAllowList("a.example")
	metadata := func(tool string) string {
		data, _ := Attribution{StatusComplete, "", []Source{source(tool, "1")}}.RequestMetadata("https://a.example", allow)
		return string(data)
	}
	largest := strings.Repeat("x", 16<<10-len(metadata("")))
	equal(t, "size at the limit", len(metadata(largest)), 16<<10)
	equal(t, "past the limit", metadata(largest+"x"), `{"status":"attribution_error","error_reason":"payload_too_large"}`)
	equal(t, "not UTF-8", metadata("\xff"), `{"status":"attribution_error","error_reason":"serialization_failed"}`)
}
