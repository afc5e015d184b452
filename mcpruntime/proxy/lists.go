package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// These bound one server's list.
const (
	maxListPages = 1000
	maxListBytes = 32 << 20
)

// listKind is one of the lists that a server has besides its tools.
type listKind struct {
	method, capability string
	member, id         string // of the result, and of each item
	changed            string // the notification
}

var (
	promptList   = &listKind{"prompts/list", "prompts", "prompts", "name", promptsChanged}
	resourceList = &listKind{"resources/list", "resources", "resources", "uri", resourcesChanged}
	templateList = &listKind{"resources/templates/list", "resources", "resourceTemplates", "uriTemplate", resourcesChanged}
)

// list is one server's list of one kind. It does not change.
type list struct {
	server string
	items  []item
	ids    map[string]bool
}

type item struct {
	id      string
	raw     json.RawMessage
	pattern *regexp.Regexp // what a template matches, or nil
}

// lists keeps what a conversation's servers last listed, and reads it again in the
// background, so that a slow server holds nobody up for long.
type lists struct {
	c *conversation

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

// get returns the lists of the servers that may have these kinds, by kind and then by
// server. It leaves out those that are not known in time.
func (l *lists) get(ctx context.Context, how freshness, statuses []mcpruntime.ServerStatus, kinds ...*listKind) [][]*list {
	var waits []func()
	for _, kind := range kinds {
		for _, status := range offering(statuses, kind.capability) {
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
		for _, status := range offering(statuses, kind.capability) {
			e := l.entries[listKey{kind, status.Name}]
			if e.missed = e.reading != nil; e.known != nil {
				found[i] = append(found[i], e.known)
			}
		}
	}
	return found
}

// offering returns the servers that have a capability, or may turn out to.
func offering(statuses []mcpruntime.ServerStatus, capability string) []mcpruntime.ServerStatus {
	return slices.DeleteFunc(slices.Clone(statuses), func(s mcpruntime.ServerStatus) bool {
		return s.State == mcpruntime.StateDisabled || s.Capabilities != nil && rawjson.Get(s.Capabilities, capability) == nil
	})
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
		l.c.proxy.spawn(func() { l.read(key) })
	}
	if !always && e.known != nil {
		return nil, began
	}
	return e.reading, e.began
}

func (l *lists) read(key listKey) {
	c, read := l.c, &list{server: key.server, ids: map[string]bool{}}
	err := c.session.WaitForServer(c.ctx, key.server)
	status := c.status(key.server)
	if err == nil && rawjson.Get(status.Capabilities, key.kind.capability) != nil {
		if err = read.fill(c.ctx, c.session, key.kind); err != nil && c.ctx.Err() == nil && !isUnknownMethod(err) {
			c.report("a list could not be read", err.Error())
		}
	}
	if l.store(key, read, status.Epoch, err) {
		c.announce(key.kind.changed)
	}
}

// store ends a reading, and reports whether it has news for a client that did not wait.
func (l *lists) store(key listKey, read *list, epoch uint64, err error) (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[key]
	var before []item
	if e.known != nil {
		if before = e.known.items; err != nil && !errors.Is(err, mcpruntime.ErrLoginRequired) {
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
			l.c.announce(kind.changed)
		}
	}
}

func (l *lists) settled(key listKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[key] != nil && l.entries[key].reading == nil
}

// fill reads every page. What came before a failure stays.
func (l *list) fill(ctx context.Context, s *mcpruntime.Session, kind *listKind) error {
	var params json.RawMessage
	cursors, size := map[string]bool{}, 0
	for len(cursors) < maxListPages && size < maxListBytes {
		page, err := s.Request(ctx, &mcpruntime.Request{Server: l.server, Method: kind.method, Params: params})
		if err != nil {
			return err
		}
		for raw := range rawjson.Elements(rawjson.Get(page, kind.member)) {
			if next := (item{id: rawjson.StringAt(raw, kind.id), raw: raw}); next.id != "" && !l.ids[next.id] {
				if kind == templateList {
					next.pattern = templatePattern(next.id)
				}
				l.items, l.ids[next.id] = append(l.items, next), true
			}
		}
		cursor := rawjson.StringAt(page, "nextCursor")
		if cursor == "" || cursors[cursor] {
			return nil
		}
		cursors[cursor], size, params = true, size+len(page), object(text("cursor", cursor))
	}
	return fmt.Errorf("server %q: %s has more than %d pages or %d MiB", l.server, kind.method, maxListPages, maxListBytes>>20)
}
