package adaptertest

import (
	"context"
	"fmt"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// Pausing is a conversation whose one reply has calls that pause. Each part of it is
// run by a new Manager and Session, on the same store.
//
// The reply has a read, four adds, an order, and a host tool that pauses once more after
// its approval. The person declines the third add.
type Pausing struct {
	shop  *Shop
	store pause.Store
}

// PausedAtFirst is how many of the reply's calls pause.
const PausedAtFirst = 6

// NewPausing starts the conversation's server.
func NewPausing(t *testing.T) *Pausing {
	return &Pausing{shop: NewShop(t, mcpruntime.SessionOptions{}), store: pause.NewDirStore(t.TempDir())}
}

// Session returns a new Session, which lasts until it is closed or the test ends.
func (p *Pausing) Session(t *testing.T) *mcpruntime.Session {
	manager := mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = manager.Close() })
	server := p.shop.server
	server.Tools = map[string]mcpruntime.ToolSettings{"order": {Approval: mcpruntime.ApprovalPrompt}}
	session, err := manager.NewSession(t.Context(), &mcpruntime.SessionOptions{
		ID: "chat", Servers: []mcpruntime.Server{server}, Pauses: &mcpruntime.PauseOptions{Store: p.store},
		Tools: []mcpruntime.HostTool{{Name: "publish", Executor: mcpruntime.ToolExecutorFunc(publish)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func publish(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
	if call.Resumed() != nil {
		return mcpruntime.TextResult("published"), nil
	}
	question := &elicitation.Request{ID: "sure", Kind: elicitation.KindConfirm, Message: "Sure?"}
	return call.Suspend(&mcpruntime.Suspension{Questions: []*elicitation.Request{question}}), nil
}

// Reply returns the step that makes the calls.
func (p *Pausing) Reply() Model {
	calls := []Call{{"count", "mcp__shop__count", `{}`}, {"order", "mcp__shop__order", `{"id":7}`}, {"publish", "publish", `{}`}}
	for i := range 4 {
		calls = append(calls, Call{fmt.Sprint("add", i), "mcp__shop__add", fmt.Sprintf(`{"n":%d}`, i)})
	}
	return Say(Calls(calls...))
}

// Answers returns the person's answers to a paused call.
func (p *Pausing) Answers(t *testing.T, session *mcpruntime.Session, id string) map[string]elicitation.Response {
	paused, err := session.LookupPaused(t.Context(), id)
	if err != nil || len(paused.Questions) != 1 {
		t.Fatalf("got %+v, %v", paused, err)
	}
	answer := elicitation.Response{Action: elicitation.Accept}
	if paused.Call.ID == "add2" {
		answer.Action = elicitation.Decline
	}
	return map[string]elicitation.Response{paused.Questions[0].ID: answer}
}

// Results returns the step that checks what the model gets in the end.
func (p *Pausing) Results(t *testing.T) Model {
	return func(r Request) Reply {
		for id, text := range map[string]string{"count": "has 0", "order": `{"id":7}`, "publish": "published", "add0": "now 1", "add1": "now 2", "add3": "now 3"} {
			Holds(t, r.Result(id).Text, text)
		}
		if !r.Result("add2").Failed || r.Images != 2 || p.shop.Added() != 3 {
			t.Errorf("got %v with %d images, after %d adds", r.Results, r.Images, p.shop.Added())
		}
		return Reply{}
	}
}
