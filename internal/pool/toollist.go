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

const maxListProblems = 100

// ToolList is a server's tools, sorted by name. It is immutable once published.
type ToolList struct {
	// Serial is the same for two lists only if their Tools and Problems are.
	Serial uint64
	Tools  []*tooldef.Def
	// Problems says what was left out, and why.
	Problems []string

	fetched time.Time
	ttl     time.Duration
	partial bool // a page could not be read
}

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
		result, err := callWithRetries(ctx, live.client, &client.Request{Method: "tools/list", Params: params})
		var cursor json.RawMessage
		if err == nil {
			cursor, err = b.addResult(result)
		}
		switch {
		case err == nil:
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
		switch {
		case b.full || rawjson.IsNull(cursor) || string(cursor) == `""`:
		case cursors[string(cursor)]:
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

// listBuilder gathers the pages of a tool list.
type listBuilder struct {
	list     ToolList
	seen     map[string]struct{}
	maxTools int
	full     bool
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
	for key := range r.Members() {
		switch {
		case key == "tools" && rawjson.IsArray(r.Rest()):
			b.addTools(r)
		case key == "tools" && !rawjson.IsNull(r.Value()):
			err = errors.New("its tool list is not an array")
		case key == "nextCursor":
			cursor = r.Value()
		case key == "ttlMs":
			b.list.ttl = rawjson.Millis(r.Value())
		}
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
	if len(b.list.Problems) < maxListProblems {
		b.list.Problems = append(b.list.Problems, fmt.Sprintf(format, args...))
	}
}

func (b *listBuilder) finish() *ToolList {
	list := b.list
	list.fetched = time.Now()
	slices.SortFunc(list.Tools, func(a, b *tooldef.Def) int { return cmp.Compare(a.Name, b.Name) })
	return &list
}
