package mcpruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A tap sees what passes, here the arguments of each call, with secrets masked.
func ExampleManagerOptions_tap() {
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{
		Tap: func(t mcpruntime.Traffic) {
			var request struct {
				Method string
				Params struct{ Arguments json.RawMessage }
			}
			if t.Kind == mcpruntime.TrafficSent && json.Unmarshal([]byte(t.Text), &request) == nil && request.Method == "tools/call" {
				fmt.Println(t.Server, t.Kind, string(request.Params.Arguments))
			}
		},
	})
	defer manager.Close()

	ctx := context.Background()
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{Servers: notesServers()})
	if err != nil {
		log.Fatal(err)
	}
	result, err := session.CallTool(ctx, &mcpruntime.Call{Name: "mcp__notes__show", Arguments: []byte(`{"name":"wifi password=swordfish"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output:
	// notes sent {"name":"wifi password=[redacted]"}
	// show wifi password=swordfish: done
}
