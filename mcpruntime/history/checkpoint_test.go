package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

func mustCheckpoint(t *testing.T, r *Recorder) []byte {
	t.Helper()
	data, err := r.Checkpoint()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// reload returns what a restart would make of r.
func reload(t *testing.T, r *Recorder) *Recorder {
	t.Helper()
	fresh := NewRecorder(r.tenant)
	if err := fresh.Restore(mustCheckpoint(t, r)); err != nil {
		t.Fatal(err)
	}
	return fresh
}

func golden(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	var compact bytes.Buffer
	if err = errors.Join(err, json.Compact(&compact, data)); err != nil {
		t.Fatal(err)
	}
	return compact.String()
}

func TestGoldenCheckpoints(t *testing.T) {
	full, lost := NewRecorder("alice"), NewRecorder("alice")
	full.BeginTurn("t1")
	full.RecordSource(Source{Server: "docs", Tool: "search", TurnID: "t1"})
	full.RecordSource(Source{Server: "apps", Tool: "show", TurnID: "t2", ConnectorID: "maps", PluginID: "travel"})
	full.RecordOrigin(Origin{CallID: "c1", TurnID: "t2", Server: "apps", Tool: "show", ConnectorID: "maps", Account: "work", URI: "ui://map", AmbiguousAccount: true})
	full.AddFound(toolnames.ID{Server: "apps", Tool: "show", ConnectorID: "maps", ConnectorName: "Maps"})
	if err := lost.Restore(nil); !errors.Is(err, ErrCheckpointMissing) {
		t.Errorf("Restore(nil) = %v", err)
	}
	for name, r := range map[string]*Recorder{"checkpoint-v1.json": full, "checkpoint-v1-error.json": lost} {
		want := golden(t, name)
		equal(t, "written "+name, string(mustCheckpoint(t, r)), want)
		read := NewRecorder("alice")
		if err := read.Restore([]byte(want)); err != nil {
			t.Fatal(err)
		}
		equal(t, "read "+name, string(mustCheckpoint(t, read)), want)
	}
}

func TestBadCheckpointIsRefusedWhole(t *testing.T) {
	good := golden(t, "checkpoint-v1.json")
	edit := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	prepend := func(list string, n int, format string) string {
		var items strings.Builder
		for i := range n {
			fmt.Fprintf(&items, format+",", i)
		}
		return edit(`"`+list+`":[`, `"`+list+`":[`+items.String())
	}
	const someSource = `{"server_name":"s","first_turn_id":"t","tool_name":`
	long := strings.Repeat("x", 1000)
	if err := NewRecorder("alice").Restore([]byte(good + strings.Repeat(" ", 4<<20-len(good)))); err != nil {
		t.Errorf("at 4 MiB: %v", err)
	}
	for name, c := range map[string]struct {
		data string
		want error
	}{
		"oversized":        {good + strings.Repeat(" ", 4<<20+1-len(good)), ErrCheckpointTooLarge},
		"newer":            {`{"version":2,"turns":{}}`, ErrCheckpointVersion},
		"another tenant's": {edit(digest("alice"), digest("bob")), ErrCheckpointTenant},
		"no tenant":        {edit(digest("alice"), ""), ErrCheckpointInvalid},
		"no version":       {edit(`"version":1,`, ""), ErrCheckpointInvalid},
		"truncated":        {good[:len(good)/2], ErrCheckpointInvalid},
		"trailing data":    {good + "{}", ErrCheckpointInvalid},
		"not UTF-8":        {edit("docs", "\xff"), ErrCheckpointInvalid},
		"wrong type":       {edit("true", `"yes"`), ErrCheckpointInvalid},
		"no attribution":   {edit("mcp_attribution", "other"), ErrCheckpointInvalid},
		"repeated turn":    {edit(`["t1"`, `["t2"`), ErrCheckpointInvalid},
		"long turn":        {prepend("turns", 1, `"%01025d"`), ErrCheckpointInvalid},
		"65 turns":         {prepend("turns", 63, `"%d"`), ErrCheckpointInvalid},
		"65 origins":       {prepend("origins", 64, `{"call_id":"%d","uri":"u"}`), ErrCheckpointInvalid},
		"repeated origin":  {prepend("origins", 1, `{"call_id":"c1","uri":"%d"}`), ErrCheckpointInvalid},
		"long origin":      {edit("ui://map", long+long), ErrCheckpointInvalid},
		"origin, no URI":   {edit("ui://map", ""), ErrCheckpointInvalid},
		"1,025 found":      {prepend("found", 1024, `{"tool":"%d"}`), ErrCheckpointInvalid},
		"repeated found":   {prepend("found", 2, `{"n":%d}`), ErrCheckpointInvalid},
		"large found":      {prepend("found", 132, `{"tool":"`+long+`%d"}`), ErrCheckpointInvalid},
		"4,097 sources":    {prepend("sources", 4095, someSource+`"%d"}`), ErrCheckpointInvalid},
		"large sources":    {prepend("sources", 263, someSource+`"`+long+`%d"}`), ErrCheckpointInvalid},
	} {
		r := NewRecorder("alice")
		r.RecordOrigin(origin("before", "1"))
		if err := r.Restore([]byte(c.data)); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
		r.RecordSource(source("after", "2"))
		r = reload(t, r)
		equal(t, name, r.Attribution(), Attribution{StatusError, ReasonCheckpointInvalid, []Source{source("after", "2")}})
		equal(t, name, fmt.Sprint(calls(r), r.turns, r.Found()), "before[1] []")
	}
}

func TestRestoreNeverLosesAttribution(t *testing.T) {
	r := threeTurns()
	earlier := mustCheckpoint(t, r)
	r.RecordSource(source("d", "4"))
	r.RecordOrigin(origin("d", "4"))
	want := r.Attribution()
	if err := r.Restore(earlier); err != nil {
		t.Fatal(err)
	}
	r.RecordOrigin(origin("late", "4"))
	r.RecordOrigin(origin("e", "3"))
	equal(t, "attribution", r.Attribution(), want)
	equal(t, "origins", calls(r), "a b c x e")

	other := NewRecorder("")
	other.RecordSource(source("a", "9"))
	if err := r.Restore(mustCheckpoint(t, other)); err != nil {
		t.Fatal(err)
	}
	equal(t, "after a conflict", r.Attribution(), Attribution{StatusError, ReasonSourceConflict, want.Sources})
}

func TestFullestRecorderCanBeRestored(t *testing.T) {
	// Each "<" takes six bytes of JSON.
	text := func(i, size int) string {
		b := bytes.Repeat([]byte("<"), size)
		b[0], b[1], b[2] = byte(14+i%16), byte(14+i/16%16), byte(14+i/256)
		return string(b)
	}
	r := NewRecorder("")
	for i := range maxSources {
		r.RecordSource(Source{Server: "<", TurnID: "<", ConnectorID: "<", PluginID: "<", Tool: text(i, maxSourceBytes/maxSources-4)})
	}
	for i := range maxFound {
		r.AddFound(toolnames.ID{Server: "<", ConnectorID: "<", ConnectorName: "<", Tool: text(i, maxFoundBytes/maxFound-3)})
	}
	for i := range maxOrigins {
		r.BeginTurn(text(i, maxItemBytes))
		r.RecordOrigin(Origin{CallID: text(i, maxItemBytes-1), URI: "<"})
	}
	r = reload(t, r)
	equal(t, "sizes", []int{len(r.attribution.sources), len(r.found), len(r.turns), len(r.origins)}, []int{maxSources, maxFound, maxTurns, maxOrigins})
}

func TestCheckpointsRoundTrip(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		word := func() string {
			if odd := []string{"", "\xff", "\x00\"\\", "<é\u2028>", strings.Repeat("x", 1100)}; seed%2 == 1 && rng.IntN(8) == 0 {
				return odd[rng.IntN(len(odd))]
			}
			return fmt.Sprint(rng.IntN(2 + int(seed)*3))
		}
		r := NewRecorder(word())
		for range rng.IntN(400) {
			switch op := rng.IntN(100); {
			case op < 25:
				r.BeginTurn(word())
			case op < 45:
				r.RecordSource(Source{word(), word(), word(), word(), word(), seed%4 == 0 || rng.IntN(2) == 0})
			case op < 80:
				r.RecordOrigin(Origin{word(), word(), word(), word(), word(), word(), word(), rng.IntN(4) == 0})
			case op < 96:
				r.AddFound(toolnames.ID{Server: word(), Tool: word(), ConnectorID: word(), ConnectorName: word()})
			case op < 98:
				r.Rollback(rng.IntN(4))
			case op < 99:
				r = r.Fork(&ForkOptions{KeepTurns: rng.IntN(80)})
			default:
				r = reload(t, r)
			}
		}
		state := func(r *Recorder) string {
			return fmt.Sprintf("%q %v %q %+v %q", fmt.Sprint(r.Attribution()), r.HasOutsideContent(), r.turns, r.origins, r.Found())
		}
		equal(t, fmt.Sprint("seed ", seed), state(reload(t, r)), state(r))
	}
}

func FuzzRestore(f *testing.F) {
	f.Add([]byte(golden(f, "checkpoint-v1.json")))
	f.Add([]byte(golden(f, "checkpoint-v1-error.json")))
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := NewRecorder("alice")
		if err := r.Restore(data); err != nil {
			if a := r.Attribution(); a.Status != StatusError || len(a.Sources)+len(r.origins)+len(r.turns)+len(r.found) > 0 {
				t.Errorf("refused with %v, but left %s", err, mustCheckpoint(t, r))
			}
		}
		equal(t, "a second round", string(mustCheckpoint(t, reload(t, r))), string(mustCheckpoint(t, r)))
	})
}
