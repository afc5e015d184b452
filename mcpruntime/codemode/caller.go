package codemode

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

const (
	// startingGrace is how long a script waits at its start for servers' tool lists. It
	// waits longer only for a server that it calls.
	startingGrace = time.Second
	maxFound      = 8
)

// caller serves a script's requests from the Session. It is safe for concurrent use.
type caller struct {
	indexes *indexCache
	parent  *mcpruntime.Call
}

// reply is what became of a request.
type reply struct {
	result *mcpruntime.Result
	value  json.RawMessage // for the script: the value, or the error
	stop   error           // an error that stops the turn
	target *target         // nil unless it was a call of a known tool
	index  *index          // a newer one, if the request had to get one
}

func (c *caller) indexWithin(ctx context.Context, limit time.Duration) (*index, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	catalog, err := c.parent.Session().Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return c.indexes.of(catalog), nil
}

func (c *caller) do(ctx context.Context, r *request, x *index, answers map[string]elicitation.Response) (out reply) {
	p := c.parent
	switch {
	case r.Kind == wire.Search:
		out.result, out.stop = c.search(ctx, r.Path[0])
	case r.Kind == wire.Describe:
		out.result, out.stop = c.describe(ctx, r.Path[0])
	case r.PausedID != "":
		out.target = x.find(r.Path)
		out.result, out.stop = p.Session().Resume(ctx, &mcpruntime.Resumption{ID: r.PausedID, Answers: answers, Pause: p.Pause, Prompter: p.Prompter, Parent: p})
	default:
		out = c.call(ctx, r, x)
	}
	switch {
	case out.stop != nil:
	case out.result.Err != nil:
		out.value = errorValue(r, out.result)
	case r.Full:
		out.value = fullValue(out.result)
	default:
		out.value = plainValue(out.result)
	}
	return out
}

func (c *caller) call(ctx context.Context, r *request, x *index) (out reply) {
	p := c.parent
	call := &mcpruntime.Call{
		ID: p.ID + "." + strconv.Itoa(r.ID), Arguments: r.Arguments, Parent: p,
		TurnID: p.TurnID, Meta: p.Meta, Model: p.Model, Pause: p.Pause, Prompter: p.Prompter,
	}
	if out.target = x.find(r.Path); out.target == nil {
		var err error
		if out.index, err = c.awaitServer(ctx, r.Path); err != nil {
			out.result, out.stop = refusal(ctx, err)
			return out
		}
		out.target = out.index.find(r.Path)
	}
	switch {
	case out.target != nil:
		call.Server, call.Tool = out.target.server, out.target.tool
	case len(r.Path) == 2 && r.Path[0] != "": // The Session refuses it, and its events say so.
		call.Server, call.Tool = c.serverSpelt(r.Path[0]), r.Path[1]
	default:
		out.result = notFound(strings.Join(r.Path, "."))
		return out
	}
	out.result, out.stop = p.Session().CallTool(ctx, call)
	return out
}

// awaitServer returns the index once the server that could have a tool is up.
func (c *caller) awaitServer(ctx context.Context, path []string) (*index, error) {
	if len(path) == 1 {
		return c.indexWithin(ctx, time.Hour)
	}
	if err := c.parent.Session().WaitForServer(ctx, c.serverSpelt(path[0])); err != nil {
		return nil, err
	}
	return c.indexWithin(ctx, time.Millisecond)
}

// serverSpelt returns the name of the server that a script means, with or without tools.
func (c *caller) serverSpelt(spelt string) string {
	var servers []string
	for _, status := range c.parent.Session().Status() {
		servers = append(servers, status.Name)
	}
	spelling := spellings(servers)
	if i := slices.IndexFunc(servers, func(server string) bool { return spelling[server] == spelt }); i >= 0 {
		return servers[i]
	}
	return spelt
}

func (c *caller) search(ctx context.Context, query string) (*mcpruntime.Result, error) {
	tools, err := c.parent.Session().Search(ctx, query, maxFound+1)
	if err != nil {
		return refusal(ctx, err)
	}
	x, err := c.indexWithin(ctx, time.Millisecond)
	if err != nil {
		return nil, err
	}
	type hit struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	hits := []hit{}
	for _, tool := range tools {
		if t := x.byPath[[2]string{tool.Server, tool.Tool}]; t != nil && len(hits) < maxFound {
			hits = append(hits, hit{t.name(), termtext.Clip(tool.Description, briefBytes)})
		}
	}
	found, err := json.Marshal(hits)
	return &mcpruntime.Result{Structured: found}, err
}

func (c *caller) describe(ctx context.Context, name string) (*mcpruntime.Result, error) {
	catalog, err := c.parent.Session().Catalog(ctx)
	if err != nil {
		return nil, err
	}
	x := c.indexes.of(catalog)
	for _, name := range []string{name, strings.TrimPrefix(name, "tools.")} {
		if t := x.byName[name]; t != nil {
			tool, _ := catalog.Unadapted(t.catalogName)
			return &mcpruntime.Result{Structured: rawjson.Quote(declareOne(t, &tool))}, nil
		}
	}
	return notFound(name), nil
}

func (c *caller) cancelPaused(ctx context.Context, id string) {
	_ = c.parent.Session().CancelPaused(context.WithoutCancel(ctx), id) // If this fails, it expires.
}

// refusal sorts an error into one that the script may catch, and one that stops the turn.
func refusal(ctx context.Context, err error) (*mcpruntime.Result, error) {
	if ctx.Err() != nil || errors.Is(err, mcpruntime.ErrClosed) {
		return &mcpruntime.Result{}, err
	}
	if mcpruntime.ErrorKind(err) == "other" {
		err = errkind.Errorf(mcpruntime.ErrUnavailable, "%v", err)
	}
	return &mcpruntime.Result{Err: err}, nil
}

func notFound(name string) *mcpruntime.Result {
	return &mcpruntime.Result{Err: errkind.Errorf(mcpruntime.ErrNotFound,
		"a script has no tool %q; a server's are called as tools.SERVER.TOOL, and searchTools finds them", termtext.Clip(name, 256))}
}
