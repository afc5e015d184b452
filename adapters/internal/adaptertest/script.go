// Package adaptertest holds the conversations that every adapter must carry. An
// adapter's test plays them in its framework's own loop, with a scripted model and
// go-sdk's MCP server on loopback.
package adaptertest

import (
	"context"
	"slices"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Agent runs a framework's loop on a Session until the model has finished.
type Agent func(ctx context.Context, t *testing.T, session *mcpruntime.Session, model Model) error

// Model answers a request.
type Model func(Request) Reply

// Request is what a model was sent.
type Request struct {
	Tools []Tool
	// Results and Images are those after the model's last message.
	Results []Result
	Images  int
}

// Tool is an offered tool, with its schema as JSON.
type Tool struct{ Name, Description, Schema string }

// Result is the answer to a call.
type Result struct {
	ID, Text string
	Failed   bool
}

// Reply is what a model says. With no calls it has finished.
type Reply struct {
	Calls []Call
	// CutOff says that it reached the limit on tokens.
	CutOff bool
}

// Call is a call of a tool, with its arguments as JSON.
type Call struct{ ID, Name, Arguments string }

// Calls returns a reply that makes these calls.
func Calls(calls ...Call) Reply { return Reply{Calls: calls} }

// Tool returns the offered tool of a name, or the zero Tool.
func (r Request) Tool(name string) Tool {
	if i := slices.IndexFunc(r.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return r.Tools[i]
	}
	return Tool{}
}

// Result returns the result of a call, or the zero Result.
func (r Request) Result(id string) Result {
	if i := slices.IndexFunc(r.Results, func(res Result) bool { return res.ID == id }); i >= 0 {
		return r.Results[i]
	}
	return Result{}
}

// Say returns a step that gives a reply whatever it is sent.
func Say(reply Reply) Model { return func(Request) Reply { return reply } }

// Script returns a model that plays the steps in order, and then finishes. The test
// fails unless each step is reached, with exactly one result for each call before it.
func Script(t *testing.T, steps ...Model) Model {
	remaining := make(chan Model, len(steps))
	for _, step := range steps {
		remaining <- step
	}
	close(remaining)
	t.Cleanup(func() {
		if len(remaining) > 0 {
			t.Errorf("%d steps were never reached", len(remaining))
		}
	})
	last := make(chan Reply, 1)
	last <- Reply{}
	return func(request Request) (reply Reply) {
		calls := (<-last).Calls
		if len(request.Results) != len(calls) || slices.ContainsFunc(calls, func(c Call) bool { return request.Result(c.ID).Text == "" }) {
			t.Errorf("the calls %v got the results %v", calls, request.Results)
		}
		if step, ok := <-remaining; ok {
			reply = step(request)
		}
		last <- reply
		return reply
	}
}
