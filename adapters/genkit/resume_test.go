package genkitmcp_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"

	genkitmcp "github.com/mcpmoor/mcpmoor/adapters/genkit"
	"github.com/mcpmoor/mcpmoor/adapters/internal/adaptertest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestPausedCallsAreInterrupts(t *testing.T) {
	ctx, p, g := t.Context(), adaptertest.NewPausing(t), genkit.Init(t.Context())
	model := scripted(t, g, adaptertest.Script(t, p.Reply(), p.Results(t)), true)
	first := p.Session(t)
	tools := genkitmcp.Tools(first, &genkitmcp.Options{Pause: true})
	reply, err := genkit.Generate(ctx, g, ai.WithModel(model), ai.WithPrompt("Go."), ai.WithTools(tools), ai.WithMiddleware(tools.Middleware))
	if err != nil {
		t.Fatal(err)
	}
	first.Close()
	var history []*ai.Message
	if stored, _ := json.Marshal(reply.History()); json.Unmarshal(stored, &history) != nil {
		t.Fatalf("cannot read %s", stored)
	}
	var ids []string
	for _, interrupt := range reply.Interrupts() {
		ids = append(ids, genkitmcp.PausedID(interrupt))
	}
	if resumed, err := genkitmcp.Tools(p.Session(t), nil).Resume(ctx, history, nil); err != nil || len(resumed.Paused) != len(ids) {
		t.Fatalf("with no answers: %+v, %v", resumed, err)
	}

	var resumed *genkitmcp.Resumed
	for _, want := range []int{adaptertest.PausedAtFirst, 1} {
		if len(ids) != want {
			t.Fatalf("%d calls are paused, want %d", len(ids), want)
		}
		session, answers := p.Session(t), map[string]genkitmcp.Answers{}
		for _, id := range ids {
			answers[id] = p.Answers(t, session, id)
		}
		tools = genkitmcp.Tools(session, &genkitmcp.Options{Pause: true})
		resumed, err = tools.Resume(ctx, history, answers)
		if err != nil {
			t.Fatal(err)
		}
		ids = nil
		for _, paused := range resumed.Paused {
			ids = append(ids, paused.ID)
		}
	}
	reply, err = genkit.Generate(ctx, g, ai.WithModel(model), ai.WithMessages(history...),
		ai.WithTools(tools), ai.WithMiddleware(tools.Middleware), ai.WithToolResponses(resumed.Responses...))
	if err != nil || reply.Text() != "Well." {
		t.Errorf("got %q, %v", reply.Text(), err)
	}
}

func TestACancelledCallNeedsNoAnswer(t *testing.T) {
	session := adaptertest.NewPausing(t).Session(t)
	result, err := session.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__shop__add", Pause: true})
	if err == nil {
		err = session.CancelPaused(t.Context(), result.Paused.ID)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{result.Paused.ID, "expired"} {
		part := ai.NewToolRequestPart(&ai.ToolRequest{Name: "mcp__shop__add", Ref: "c1"})
		part.Metadata = map[string]any{"interrupt": map[string]any{"mcpmoor_paused_v1": id}}
		resumed, err := genkitmcp.Tools(session, nil).Resume(t.Context(), []*ai.Message{ai.NewModelMessage(part)}, nil)
		if err != nil || len(resumed.Responses) != 1 {
			t.Fatalf("%s: got %+v, %v", id, resumed, err)
		}
		adaptertest.Holds(t, fmt.Sprint(resumed.Responses[0].ToolResponse.Output), "The call failed.")
	}
}
