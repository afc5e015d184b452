package mcptest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

// TestConversationStore checks that a store keeps the contract of [conversation.Store].
//
// Each call of open must return a handle on the same storage, as another process
// would get it. The test uses random callers, and deletes their conversations.
func TestConversationStore(t *testing.T, open func() conversation.Store) {
	runParts(t, func(t *testing.T) conversationStore { return conversationStore{t, open()} }, []contractPart[conversationStore]{
		{"AppendReadAndDelete", checkConversationLife},
		{"Callers", checkConversationCallers},
		{"Contention", checkConversationContention},
	})
}

// A conversationStore is one handle on the store under test.
type conversationStore struct {
	t     *testing.T
	store conversation.Store
}

func newChange(caller string, id conversation.ID) *conversation.Change {
	value := func() []byte { return fmt.Appendf(nil, `{"é": %q}`, rand.Text()) }
	return &conversation.Change{Caller: caller, ID: id, Record: value(), Summary: value()}
}

func (s conversationStore) create(c *conversation.Change, limit int) (conversation.Position, error) {
	s.t.Cleanup(func() { _ = s.store.Delete(context.Background(), c.Caller, c.ID) })
	return s.store.Create(s.t.Context(), c, limit)
}

func (s conversationStore) want(what string, got, want error) {
	s.t.Helper()
	if !errors.Is(got, want) {
		s.t.Errorf("%s: %v; want %v", what, got, want)
	}
}

func (s conversationStore) wantRead(c *conversation.Change, after, wantEnd conversation.Position, want ...[]byte) {
	s.t.Helper()
	got, end, err := s.store.Read(s.t.Context(), c.Caller, c.ID, after)
	if err != nil || end != wantEnd || !slices.EqualFunc(got, want, bytes.Equal) {
		s.t.Errorf("Read after %d = %q, %d, %v; want %q, %d", after, got, end, err, want, wantEnd)
	}
}

func (s conversationStore) wantList(caller string, want ...[]byte) {
	s.t.Helper()
	got, err := s.store.List(s.t.Context(), caller)
	all, allErr := s.store.ListAll(s.t.Context())
	for _, summary := range want {
		same := func(other []byte) bool { return bytes.Equal(summary, other) }
		if !slices.ContainsFunc(got, same) || !slices.ContainsFunc(all, same) {
			s.t.Errorf("List(%q) or ListAll lacks %s", caller, summary)
		}
	}
	if err := errors.Join(err, allErr); err != nil || len(got) != len(want) {
		s.t.Errorf("List(%q) = %q, %v; want %q", caller, got, err, want)
	}
}

func checkConversationLife(a, b conversationStore, caller string) {
	ctx := a.t.Context()
	first, second, third, other := newChange(caller, "1"), newChange(caller, "1"), newChange(caller, "1"), newChange(caller, "2")
	third.Summary = nil
	wantGone := func(at conversation.Position) {
		_, _, err := b.store.Read(ctx, caller, "1", 0)
		b.want("Read of nothing", err, conversation.ErrNotFound)
		_, err = b.store.Append(ctx, second, at)
		b.want("Append to nothing", err, conversation.ErrNotFound)
		b.want("Delete of nothing", b.store.Delete(ctx, caller, "1"), conversation.ErrNotFound)
		b.wantList(caller)
	}
	wantGone(0)

	one, err := a.create(first, 1)
	a.want("Create", err, nil)
	_, err = b.create(other, 1)
	b.want("Create past the limit", err, conversation.ErrTooMany)
	b.wantList(caller, first.Summary)

	two, err := b.store.Append(ctx, second, one)
	b.want("Append", err, nil)
	_, err = a.store.Append(ctx, third, one)
	a.want("Append at an old position", err, conversation.ErrConflict)
	three, err := a.store.Append(ctx, third, two)
	a.want("Append", err, nil)
	b.wantRead(first, 0, three, first.Record, second.Record, third.Record)
	b.wantRead(first, two, three, third.Record)
	b.wantRead(first, three, three)
	b.wantList(caller, second.Summary)

	a.want("Delete", a.store.Delete(ctx, caller, "1"), nil)
	wantGone(three)
	_, err = b.create(other, 1)
	b.want("Create after Delete", err, nil)
}

func checkConversationCallers(a, b conversationStore, base string) {
	for _, name := range confusable(base) {
		byCaller := newChange(name, "1")
		for _, c := range []*conversation.Change{byCaller, newChange(base+"-ids", conversation.ID(name))} {
			_, _, err := b.store.Read(b.t.Context(), c.Caller, c.ID, 0)
			b.want(fmt.Sprintf("Read(%q, %q)", c.Caller, c.ID), err, conversation.ErrNotFound)
			end, err := a.create(c, 100)
			a.want("Create", err, nil)
			b.wantRead(c, 0, end, c.Record)
		}
		b.wantList(name, byCaller.Summary)
	}
}

func checkConversationContention(a, b conversationStore, caller string) {
	const limit = 3
	end, err := a.create(newChange(caller, "shared"), limit)
	a.want("Create", err, nil)
	var appended, created atomic.Int32
	var wg sync.WaitGroup
	for _, s := range slices.Repeat([]conversationStore{a, b}, 4) {
		wg.Go(func() {
			if _, err := s.store.Append(s.t.Context(), newChange(caller, "shared"), end); err == nil {
				appended.Add(1)
			} else {
				s.want("Append", err, conversation.ErrConflict)
			}
			if _, err := s.create(newChange(caller, conversation.ID(rand.Text())), limit); err == nil {
				created.Add(1)
			} else {
				s.want("Create", err, conversation.ErrTooMany)
			}
		})
	}
	wg.Wait()
	if appended.Load() != 1 || created.Load() != limit-1 {
		a.t.Errorf("%d racers appended at one position, and %d took the last %d places", appended.Load(), created.Load(), limit-1)
	}
}
