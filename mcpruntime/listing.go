package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// fetchTools reads every page of a server's tools. If a later page fails it
// returns both what was read and the error.
func (c *conn) fetchTools(ctx context.Context, cl *client.Client) (*toolList, error) {
	info, limits := cl.Info(), &c.m.limits
	b := c.newListBuilder(info)
	declared := rawjson.Get(info.Capabilities, "tools") != nil
	if !declared && (rawjson.Get(info.Capabilities, "resources") != nil || rawjson.Get(info.Capabilities, "prompts") != nil) {
		return b.finish(c.m.serial.Add(1)), nil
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
		result, err := callWithRetries(ctx, cl, &client.Request{Method: "tools/list", Params: params})
		var cursor json.RawMessage
		if err == nil {
			cursor, err = b.addResult(result)
		}
		switch {
		case err == nil:
		case page > 1:
			b.list.partial = true
			b.problem("page %d of its tools could not be read: %v", page, c.explain(err))
			return b.finish(c.m.serial.Add(1)), err
		case rpcCode(err) == jsonrpc.CodeMethodNotFound,
			!declared && outer.Err() == nil && (ctx.Err() != nil || kindOf(err) == client.KindRPC):
			return b.finish(c.m.serial.Add(1)), nil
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
		return b.finish(c.m.serial.Add(1)), nil
	}
}

// addResult adds one result of tools/list, and returns its cursor.
func (b *listBuilder) addResult(result json.RawMessage) (cursor json.RawMessage, err error) {
	r := rawjson.NewReader(result)
	for key := range r.Members() {
		switch {
		case key == "tools" && rawjson.IsArray(r.Rest()):
			b.addPage(r)
		case key == "tools" && !rawjson.IsNull(r.Value()):
			err = errors.New("its tool list is not an array")
		case key == "nextCursor":
			cursor = r.Value()
		case key == "ttlMs":
			b.list.ttl = millis(r.Value())
		}
	}
	return cursor, err
}

func (c *conn) newListBuilder(info client.Info) *listBuilder {
	return &listBuilder{maxTools: c.m.limits.Tools, overHTTP: info.Modern && info.Streamable}
}

// callWithRetries sends a request that is safe to repeat, and retries passing errors.
func callWithRetries(ctx context.Context, cl *client.Client, req *client.Request) (json.RawMessage, error) {
	const tries = 4
	for try, delay := 1, 100*time.Millisecond; ; try, delay = try+1, 3*delay {
		result, err := cl.Call(ctx, req)
		if err == nil {
			return result, nil
		}
		retryAfter, passing := client.IsTransient(err)
		if try == tries || cl.Err() != nil || !passing && rpcCode(err) != jsonrpc.CodeInternalError {
			return nil, err
		}
		wait := max(retryAfter, jitter(delay))
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait || wait > maxRetryDelay || sleep(ctx, wait) != nil {
			return nil, err
		}
	}
}
