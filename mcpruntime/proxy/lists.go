package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// lists keeps what a conversation's servers last listed, and reads it again in the
// background, so that a slow server holds nobody up for long.
type lists struct {
	upstream *upstream
	spawn    func(func())
	announce func(method string)

	mu      sync.Mutex
	entries map[listKey]*listEntry
}

type listKey struct {
	kind   *listKind
	server string
}

type listEntry struct {
	known   *list         // nil until the first reading has ended
	epoch   uint64        // the server's, at that reading
	reading chan struct{} // closed when the reading in progress ends; nil if there is none
	began   time.Time
	missed  bool // a client has had an answer without it
}

// freshness says which lists are read again, and how long they are waited for.
type freshness struct {
	always  bool          // else only those that have changed, and only unknown ones are waited for
	maxWait time.Duration // from when a reading began
}

var (
	forListing = freshness{always: true, maxWait: maxListWait - time.Second}
	forRouting = freshness{maxWait: 500 * time.Millisecond}
)

// get returns some servers' lists, by kind and then by server. It leaves out those that
// are not known in time.
func (l *lists) get(ctx context.Context, how freshness, servers []mcpruntime.ServerStatus, kinds ...*listKind) [][]*list {
	var waits []func()
	for _, kind := range kinds {
		for _, status := range servers {
			if done, began := l.refresh(listKey{kind, status.Name}, status.Epoch, how.always); done != nil {
				waits = append(waits, func() { _ = wait.SleepOr(ctx, time.Until(began.Add(how.maxWait)), done) })
			}
		}
	}
	for _, waitForOne := range waits {
		waitForOne()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	found := make([][]*list, len(kinds))
	for i, kind := range kinds {
		for _, status := range servers {
			e := l.entries[listKey{kind, status.Name}]
			e.missed = e.reading != nil
			if e.known != nil {
				found[i] = append(found[i], e.known)
			}
		}
	}
	return found
}

// refresh starts a reading if one is due. It returns the one to wait for, or nil.
func (l *lists) refresh(key listKey, epoch uint64, always bool) (done <-chan struct{}, began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries == nil {
		l.entries = map[listKey]*listEntry{}
	}
	e := l.entries[key]
	if e == nil {
		e = new(listEntry)
		l.entries[key] = e
	}
	if e.reading == nil && (always || e.known == nil || e.epoch != epoch) {
		e.reading, e.began = make(chan struct{}), time.Now()
		l.spawn(func() { l.read(key) })
	}
	if !always && e.known != nil {
		return nil, began
	}
	return e.reading, e.began
}

func (l *lists) read(key listKey) {
	u, read := l.upstream, &list{server: key.server, ids: map[string]bool{}}
	err := u.session.WaitForServer(u.ctx, key.server)
	status := u.status(key.server)
	if err == nil && rawjson.Get(status.Capabilities, key.kind.capability) != nil {
		if err = read.fill(u.ctx, u.session, key.kind); err != nil && u.ctx.Err() == nil && !isUnknownMethod(err) {
			u.report("a list could not be read", err.Error())
		}
	}
	if l.store(key, read, status.Epoch, err) {
		l.announce(key.kind.changed)
	}
}

// store ends a reading, and reports whether it has news for a client that did not wait.
func (l *lists) store(key listKey, read *list, epoch uint64, err error) (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[key]
	var before []item
	if e.known != nil {
		before = e.known.items
		if err != nil && !errors.Is(err, mcpruntime.ErrLoginRequired) {
			read = e.known // A request for one of them may bring the server back.
		}
	}
	news = e.missed && !slices.EqualFunc(before, read.items, func(a, b item) bool { return slices.Equal(a.raw, b.raw) })
	close(e.reading)
	*e = listEntry{known: read, epoch: epoch}
	return news
}

// serverConnected announces the lists that were read from a server's earlier connection, or from none.
func (l *lists) serverConnected(server string) {
	for _, kind := range []*listKind{promptList, resourceList} {
		if l.settled(listKey{kind, server}) {
			l.announce(kind.changed)
		}
	}
}

func (l *lists) settled(key listKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[key] != nil && l.entries[key].reading == nil
}

// merge makes one result of the servers' lists, under the ids that rename gives.
func (l *lists) merge(kind *listKind, lists []*list, rename func(server, id string) string) json.RawMessage {
	var items []json.RawMessage
	owners := map[string]string{}
	for _, list := range lists {
		for _, it := range list.items {
			id := rename(list.server, it.id)
			if winner, taken := owners[id]; taken {
				l.upstream.report("two names clash", describeClash(strings.TrimSuffix(kind.capability, "s"), id, winner, list.server))
				continue
			}
			owners[id], items = list.server, append(items, rawjson.Set(it.raw, kind.id, rawjson.Quote(id)))
		}
	}
	return object(member{kind.member, array(items)})
}
