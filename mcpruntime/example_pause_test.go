package mcpruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// sessionWith returns a Session that ends with its Manager.
func sessionWith(m *mcpruntime.Manager, opts *mcpruntime.SessionOptions) *mcpruntime.Session {
	s, err := m.NewSession(context.Background(), opts)
	if err != nil {
		log.Fatal(err)
	}
	return s
}

func ExampleSession_Resume() {
	ctx, servers, store := context.Background(), notesServers(), pause.NewMemoryStore()
	here, elsewhere := mcpruntime.NewManager(nil), mcpruntime.NewManager(nil)
	defer elsewhere.Close()

	opts := &mcpruntime.SessionOptions{Tenant: "ada", ID: "chat-1", Servers: servers, Pauses: &mcpruntime.PauseOptions{Store: store}}
	s := sessionWith(here, opts)
	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__notes__delete", Arguments: json.RawMessage(`{"name":"old"}`), Pause: true})
	if err != nil {
		log.Fatal(err)
	}
	paused := res.Paused // Nil if the call did not have to wait.
	question := paused.Questions[0]
	fmt.Println(question.Message)
	here.Close()

	s = sessionWith(elsewhere, opts)
	res, err = s.Resume(ctx, &mcpruntime.Resumption{
		ID:      paused.ID,
		Answers: map[string]elicitation.Response{question.ID: {Action: elicitation.Accept}},
		Pause:   true, // It may pause again, at a server's question.
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output:
	// Allow "notes" to run "delete"?
	// delete old: done
}

func ExampleCall_Suspend() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()

	confirm := mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		resumed := call.Resumed()
		if resumed == nil {
			question := &elicitation.Request{ID: "publish", Kind: elicitation.KindConfirm, Message: "Publish the draft?"}
			return call.Suspend(&mcpruntime.Suspension{State: []byte("draft 7"), Questions: []*elicitation.Request{question}}), nil
		}
		return mcpruntime.TextResult(fmt.Sprintf("%s: %s", resumed.State, resumed.Answers["publish"].Action)), nil
	})
	s := sessionWith(m, &mcpruntime.SessionOptions{
		Tools:  []mcpruntime.HostTool{{Name: "publish", Executor: confirm, Settings: mcpruntime.ToolSettings{Approval: mcpruntime.ApprovalApprove}}},
		Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()},
	})
	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "publish", Pause: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Paused.Questions[0].Message)
	res, err = s.Resume(ctx, &mcpruntime.Resumption{ID: res.Paused.ID, Answers: map[string]elicitation.Response{"publish": {Action: elicitation.Accept}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output:
	// Publish the draft?
	// draft 7: accept
}

func ExampleResult_HistoryItem() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := sessionWith(m, &mcpruntime.SessionOptions{Servers: notesServers()})

	res, err := s.CallTool(ctx, &mcpruntime.Call{ID: "call-1", Name: "mcp__notes__show", Arguments: json.RawMessage(`{"name":"todo"}`)})
	if err != nil {
		log.Fatal(err)
	}
	item := res.HistoryItem() // Store it in the transcript.
	fmt.Println(item.ID, item.Server, item.Tool, item.WidgetURI, item.Status)
	// Output: call-1 notes show ui://note completed
}

func ExampleSession_Emit() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := sessionWith(m, &mcpruntime.SessionOptions{Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
		if e.Kind == "acme/deployed" {
			fmt.Println(e.Kind, string(e.Data))
		}
	})})

	if err := s.Emit(ctx, "acme/deployed", json.RawMessage(`{"build":7}`)); err != nil {
		log.Fatal(err)
	}
	// Output: acme/deployed {"build":7}
}
