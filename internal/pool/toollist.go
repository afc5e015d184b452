package pool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/tooldef"
)

const (
	maxListProblems = 100
	// minTTL keeps a tiny ttlMs from costing a listing for each reader.
	minTTL = time.Second
	// emptyCursorTimeout bounds the page after a legacy server's empty cursor.
	emptyCursorTimeout = 3 * time.Second
)

// ToolList is a server's tools, sorted by name. It is immutable once published.
type ToolList struct {
	// Serial is the same for two lists only if their Tools and Problems are.
	Serial uint64
	Tools  []*tooldef.Def
	// Problems says what was left out, and why.
	Problems []string

	fetched time.Time
	expires time.Time // when its shortest-lived page does; zero if none has a ttlMs
	untimed bool      // some page has no ttlMs, or 0
	partial bool      // a page could not be read
}

func (l *ToolList) expired() bool {
	return l != nil && !l.expires.IsZero() && time.Now().After(l.expires)
}

// expiredNow returns a copy that has just expired.
func (l *ToolList) expiredNow() *ToolList {
	expired := *l
	expired.expires = time.Now().Add(-time.Nanosecond)
	return &expired
}

// Partial reports whether a page could not be read.
func (l *ToolList) Partial() bool { return l.partial }

// orSame returns a list that has old's Serial if nothing changed, so that
// catalogs built from old stay valid.
func (l *ToolList) orSame(old *ToolList) *ToolList {
	if old != nil && slices.Equal(l.Problems, old.Problems) &&
		slices.EqualFunc(l.Tools, old.Tools, func(a, b *tooldef.Def) bool {
			return bytes.Equal(a.Raw, b.Raw) && (a.Headers == nil) == (b.Headers == nil) // Only a modern HTTP server's have headers.
		}) {
		l.Serial, l.Tools = old.Serial, old.Tools
	}
	return l
}

// listTools reads every page of a server's tools. If a later page fails it
// returns both what was read and the error.
func listTools(ctx context.Context, live *liveClient) (*ToolList, error) {
	c, info := live.conn, live.client.Info()
	b, limits := newListBuilder(c.pool, info), &c.pool.opts.Limits
	declared := rawjson.Get(info.Capabilities, "tools") != nil
	if !declared && (rawjson.Get(info.Capabilities, "resources") != nil || rawjson.Get(info.Capabilities, "prompts") != nil) {
		return b.finish(), nil
	}
	outer := ctx
	if !declared { // Some servers have tools and forget to say so; others ignore the request.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	var params json.RawMessage
	cursors, size := map[string]bool{}, 0
	for page := 1; ; page++ {
		result, err := readPage(ctx, live.client, params)
		known := len(b.list.Tools)
		b.again = cursors[`""`]
		var cursor json.RawMessage
		if err == nil {
			cursor, err = b.addResult(result)
		}
		switch {
		case err == nil:
		case isEmptyCursor(params) && outer.Err() == nil && (!info.Modern || kindOf(err) == client.KindRPC):
			return b.finish(), nil // The server meant it for the end.
		case page > 1:
			b.list.partial = true
			b.problem("page %d of its tools could not be read: %v", page, c.explainer.masked(err))
			return b.finish(), err
		case rpcCode(err) == jsonrpc.CodeMethodNotFound,
			!declared && outer.Err() == nil && (ctx.Err() != nil || kindOf(err) == client.KindRPC):
			return b.finish(), nil
		default:
			return nil, err
		}
		size += len(result)
		atLimit := page == limits.ListPages || size >= limits.MessageBytes
		switch empty := string(cursor) == `""`; {
		case b.full || rawjson.IsNull(cursor) || empty && atLimit && !info.Modern:
		case isEmptyCursor(params) && len(b.list.Tools) == known && cursors[string(cursor)]: // It led back to the first page.
		case cursors[string(cursor)] && (!empty || len(b.list.Tools) == known):
			b.problem("its tool list repeats a cursor, so listing stopped at page %d", page)
		case page == limits.ListPages:
			b.problem("only its first %d pages of tools were read; raise Limits.ListPages", page)
		case size >= limits.MessageBytes:
			b.problem("only its first %d bytes of tools were read; raise Limits.MessageBytes", size)
		default:
			cursors[string(cursor)] = true
			params = rawjson.Set(nil, "cursor", cursor)
			continue
		}
		return b.finish(), nil
	}
}

func isEmptyCursor(params json.RawMessage) bool { return string(params) == `{"cursor":""}` }

// readPage spends little on the page after a legacy server's empty cursor, since
// many end their list with one.
func readPage(ctx context.Context, cl *client.Client, params json.RawMessage) (json.RawMessage, error) {
	req := &client.Request{Method: "tools/list", Params: params}
	if cl.Info().Modern || !isEmptyCursor(params) {
		return callWithRetries(ctx, cl, req)
	}
	ctx, cancel := context.WithTimeout(ctx, emptyCursorTimeout)
	defer cancel()
	return cl.Call(ctx, req)
}

// listBuilder gathers the pages of a tool list.
type listBuilder struct {
	list     ToolList
	seen     map[string]struct{}
	maxTools int
	full     bool
	again    bool // an empty cursor was followed, so a page may come twice
	overHTTP bool // x-mcp-header applies
}

func newListBuilder(p *Pool, info client.Info) *listBuilder {
	return &listBuilder{
		list: ToolList{Serial: p.serial.Add(1)}, seen: map[string]struct{}{},
		maxTools: p.opts.Limits.Tools, overHTTP: info.Modern && info.Streamable,
	}
}

// addResult adds one result of tools/list, and returns its cursor.
func (b *listBuilder) addResult(result json.RawMessage) (cursor json.RawMessage, err error) {
	r := rawjson.NewReader(result)
	var ttl time.Duration
	for key := range r.Members() {
		switch {
		case key == "tools" && rawjson.IsArray(r.Rest()):
			b.addTools(r)
		case key == "tools" && !rawjson.IsNull(r.Value()):
			err = errors.New("its tool list is not an array")
		case key == "nextCursor":
			cursor = r.Value()
		case key == "ttlMs":
			ttl = rawjson.Millis(r.Value())
		case key == "resultType":
			if kind := r.Value(); !isComplete(kind) {
				err = fmt.Errorf("its tool list is a result of the unknown type %.64s", kind)
			}
		}
	}
	if expires := time.Now().Add(max(ttl, minTTL)); ttl == 0 {
		b.list.untimed = true
	} else if b.list.expires.IsZero() || expires.Before(b.list.expires) {
		b.list.expires = expires
	}
	return cursor, err
}

// addTools adds a JSON array of tools, and sets full if they did not all fit.
func (b *listBuilder) addTools(tools *rawjson.Reader) {
	for range tools.Elements() {
		if b.full {
			continue
		}
		def, err := tooldef.Parse(tools, b.overHTTP)
		if _, repeated := b.seen[def.Name]; repeated {
			continue
		}
		switch {
		case err != nil && def.Name == "":
			b.problem("a tool was left out: %v", err)
		case err != nil:
			b.problem("tool %q was left out: %v", def.Name, err)
		case len(b.list.Tools) == b.maxTools:
			b.list.Problems = append(b.list.Problems, fmt.Sprintf("only its first %d tools were read; raise Limits.Tools", b.maxTools))
			b.full = true
		default:
			b.seen[def.Name] = struct{}{}
			b.list.Tools = append(b.list.Tools, def)
		}
	}
}

func (b *listBuilder) problem(format string, args ...any) {
	if len(b.list.Problems) >= maxListProblems {
		return
	}
	if problem := fmt.Sprintf(format, args...); !b.again || !slices.Contains(b.list.Problems, problem) {
		b.list.Problems = append(b.list.Problems, problem)
	}
}

func (b *listBuilder) finish() *ToolList {
	list := b.list
	list.fetched = time.Now()
	slices.SortFunc(list.Tools, func(a, b *tooldef.Def) int { return cmp.Compare(a.Name, b.Name) })
	return &list
}
