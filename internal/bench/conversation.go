package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

// longConversation compares a served conversation of 3,000 turns with one of 300.
// The short one is run ten times a round, so that both collect garbage alike.
func longConversation(ctx context.Context, r *report) error {
	const rounds = 5
	var cpuRatios, allocRatios []float64
	for range rounds {
		var cpu, allocated [2]float64
		for i, turns := range []int{300, 3000} {
			before, began, runs := memory(), processCPU(), 3000/turns
			for range runs {
				if err := converse(ctx, turns); err != nil {
					return err
				}
			}
			var after runtime.MemStats
			runtime.ReadMemStats(&after)
			cpu[i], allocated[i] = float64(processCPU()-began)/float64(runs), float64(after.TotalAlloc-before.TotalAlloc)/float64(runs)
		}
		cpuRatios, allocRatios = append(cpuRatios, cpu[1]/cpu[0]), append(allocRatios, allocated[1]/allocated[0])
	}
	slices.Sort(cpuRatios)
	slices.Sort(allocRatios)
	cpu, allocated := cpuRatios[rounds/2], allocRatios[rounds/2]
	fmt.Printf("long conversation: 3,000 turns against 300 take %.1fx the CPU and %.1fx the allocation\n", cpu, allocated)
	r.expect(cpu <= 12 && allocated <= 12, "long conversation: %.1fx the CPU and %.1fx the allocation, and the target is 12x", cpu, allocated)
	return nil
}

// converse has go-sdk's client send each message once the one before is answered.
func converse(ctx context.Context, turns int) error {
	answered := make(chan int, 1)
	conversations, err := conversation.NewServer(conversation.AgentFunc(func(_ context.Context, turn *conversation.Turn) error {
		defer func() { answered <- len(turn.History) }()
		return turn.Emit("agentMessage", json.RawMessage(`{"text":"It will be sunny in Oslo."}`))
	}), nil)
	if err != nil {
		return err
	}
	defer conversations.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	conversations.Register(server)
	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		return err
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx, near, nil)
	if err != nil {
		return err
	}
	defer session.Close()

	if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "conversationCreate"}); err != nil {
		return err
	}
	message := json.RawMessage(fmt.Sprintf(`{"conversationId":%q,"content":[{"type":"text","text":"And tomorrow?"}]}`, conversations.List()[0].ID))
	for turn := range turns {
		res, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "conversationSendMessage", Arguments: message})
		if err != nil {
			return err
		}
		if res.IsError || <-answered != turn {
			return fmt.Errorf("turn %d was refused, or had the wrong history: %v", turn+1, res.StructuredContent)
		}
	}
	return nil
}
