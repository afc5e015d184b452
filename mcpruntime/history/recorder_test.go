package history

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

func origin(call, turn string) Origin {
	return Origin{CallID: call, TurnID: turn, Server: "s", Tool: "a", Account: "work", URI: "ui://w"}
}

// calls returns the ids of a Recorder's origins.
func calls(r *Recorder) string {
	var ids []string
	for _, o := range r.origins {
		ids = append(ids, o.CallID)
	}
	return strings.Join(ids, " ")
}

// threeTurns has the origins a, b and c, one in each turn, and x in none.
func threeTurns() *Recorder {
	r := NewRecorder("")
	for i, call := range []string{"a", "b", "c"} {
		turn := fmt.Sprint(i + 1)
		r.BeginTurn(turn)
		r.RecordSource(source(call, turn))
		r.RecordOrigin(origin(call, turn))
	}
	r.RecordOrigin(origin("x", ""))
	return r
}

func TestAuthorizeRead(t *testing.T) {
	r := threeTurns()
	ambiguous, otherAccount, otherURI := origin("ambiguous", "3"), origin("b", "3"), origin("c", "3")
	ambiguous.AmbiguousAccount, otherAccount.Account, otherURI.URI = true, "home", "ui://new"
	for _, o := range []Origin{ambiguous, origin("a", "3"), otherAccount, otherAccount, otherURI} {
		r.RecordOrigin(o)
	}
	yes, no := func(Origin) bool { return true }, func(Origin) bool { return false }
	for _, c := range []struct {
		call, uri string
		available func(Origin) bool
		want      error
	}{
		{"a", "ui://w", yes, nil},
		{"c", "ui://new", yes, nil},
		{"unknown", "ui://w", yes, ErrUnknownOrigin},
		{"a", "ui://w/", yes, ErrURIMismatch},
		{"a", "ui://new", yes, ErrURIMismatch},
		{"c", "ui://w", yes, ErrURIMismatch},
		{"ambiguous", "ui://w", yes, ErrAmbiguousAccount},
		{"b", "ui://w", yes, ErrAmbiguousAccount},
		{"a", "ui://w", no, ErrToolUnavailable},
		{"a", "ui://w", nil, ErrToolUnavailable},
	} {
		if o, err := r.AuthorizeRead(c.call, c.uri, c.available); !errors.Is(err, c.want) || (o.CallID == c.call) != (err == nil) {
			t.Errorf("AuthorizeRead(%q, %q) = %+v, %v; want %v", c.call, c.uri, o, err, c.want)
		}
	}
}

func TestOriginsAreBounded(t *testing.T) {
	r := NewRecorder("")
	for size, call := range map[int]string{1024: "a", 1025: "b"} {
		r.RecordOrigin(Origin{CallID: call, URI: strings.Repeat("u", size-1)})
	}
	for _, o := range []Origin{{CallID: "c"}, {URI: "u"}, {CallID: "d", URI: "\xff"}} {
		r.RecordOrigin(o)
	}
	equal(t, "origins", calls(r), "a")
	r.RecordOrigin(Origin{CallID: "a"})
	equal(t, "after an unusable origin with the same id", calls(r), "")
	for i := range 65 {
		r.RecordOrigin(origin(fmt.Sprint(i), "1"))
	}
	_, first := r.Origin("0")
	_, second := r.Origin("1")
	equal(t, "the first two of 65 are kept", []bool{first, second}, []bool{false, true})
}

func TestRollback(t *testing.T) {
	for n, want := range map[int]string{-1: "a b c x", 0: "a b c x", 1: "a b", 2: "a", 3: "", 4: ""} {
		r := reload(t, threeTurns())
		r.Rollback(n)
		equal(t, fmt.Sprint("Rollback ", n), calls(reload(t, r)), want)
		equal(t, "attribution", r.Attribution(), threeTurns().Attribution())
	}
	for turn, want := range map[string]string{"3": "a b", "2": "a", "unknown": ""} {
		r := threeTurns()
		r.BeginTurn("1") // a straggler does not reorder the turns
		r.RollbackTurn(turn)
		equal(t, "RollbackTurn "+turn, calls(r), want)
	}
}

func TestRollbackPastTheKnownTurns(t *testing.T) {
	r := NewRecorder("")
	r.RecordOrigin(origin("old", "first"))
	for i := range 63 {
		r.BeginTurn(fmt.Sprint(i))
	}
	r.BeginTurn(strings.Repeat("\xff", 2000))
	within := reload(t, r)
	within.Rollback(64)
	equal(t, "after all the known turns", calls(within), "old")
	r.Rollback(65)
	equal(t, "after one more", calls(r), "")
}

func TestLateCallCannotReviveARemovedTurn(t *testing.T) {
	r := threeTurns()
	r.Rollback(1)
	r.RecordOrigin(origin("late", "3"))
	equal(t, "origins", calls(r), "a b")
	r.BeginTurn("3")
	r.RecordOrigin(origin("again", "3"))
	equal(t, "origins once the id is used again", calls(r), "a b again")
}

func TestFork(t *testing.T) {
	r := threeTurns()
	r.AddFound(toolnames.ID{Server: "s", Tool: "a"})
	before := mustCheckpoint(t, r)
	for keep, want := range map[int]string{0: "a b c x", 1: "c", 2: "b c", 9: "a b c"} {
		f := r.Fork(&ForkOptions{KeepTurns: keep})
		equal(t, fmt.Sprint("origins of a fork of ", keep), calls(f), want)
		equal(t, "attribution", reload(t, f).Attribution(), r.Attribution())
		equal(t, "found", f.Found(), r.Found())
		f.RecordSource(source("new", "4"))
		f.Rollback(2)
	}
	equal(t, "the parent", string(mustCheckpoint(t, r)), string(before))
	r.RecordSource(source("new", "5"))
	equal(t, "the parent's own source", r.Attribution().Sources[3], source("new", "5"))
}

func TestFoundIsOrderedAndBounded(t *testing.T) {
	tool := func(name string) toolnames.ID { return toolnames.ID{Tool: name} }
	r := NewRecorder("")
	r.AddFound(tool("b"), tool("a"), tool("b"), tool("\xff"), tool(strings.Repeat("x", 1025)))
	equal(t, "found", r.Found(), []toolnames.ID{tool("b"), tool("a")})
	for _, c := range []struct{ width, kept int }{{4, 1024}, {1024, 128}} {
		for i := range c.kept + 1 {
			r.AddFound(tool(fmt.Sprintf("%0*d", c.width, i)))
		}
		if found := r.Found(); len(found) != c.kept || found[0] != tool(fmt.Sprintf("%0*d", c.width, 1)) {
			t.Errorf("%d tools of %d bytes are kept, want the last %d", len(found), c.width, c.kept)
		}
	}
}

func TestIdleAndRepeatedUseIsCheap(t *testing.T) {
	if size := unsafe.Sizeof(Recorder{}); size > 192 {
		t.Errorf("an empty Recorder takes %d bytes", size)
	}
	r := threeTurns()
	allocs := testing.AllocsPerRun(100, func() {
		r.BeginTurn("3")
		r.BeginTurn("2")
		r.RecordSource(source("a", "3"))
	})
	equal(t, "allocations", allocs, 0)
}

func TestConcurrentUse(t *testing.T) {
	r := NewRecorder("")
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 25 {
				id := fmt.Sprint(worker, "-", i)
				r.BeginTurn(id)
				r.RecordSource(source(id, id))
				r.RecordOrigin(origin(id, id))
				r.AddFound(toolnames.ID{Tool: id})
				r.Rollback(i % 2)
				if data, err := r.Fork(nil).Checkpoint(); errors.Join(err, r.Restore(data)) != nil {
					t.Error("a checkpoint was refused")
				}
			}
		})
	}
	wg.Wait()
	if a := r.Attribution(); a.Status != StatusComplete || len(a.Sources) != 100 {
		t.Errorf("status %q with %d sources", a.Status, len(a.Sources))
	}
}

func BenchmarkRepeatedCall(b *testing.B) {
	r := threeTurns()
	b.ReportAllocs()
	for b.Loop() {
		r.BeginTurn("3")
		r.RecordSource(source("a", "3"))
	}
}
