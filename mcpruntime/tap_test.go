package mcpruntime_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/transport"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestATapSeesACustomTransportAndMayPanic(t *testing.T) {
	var mu sync.Mutex
	seen := map[mcpruntime.TrafficKind]string{}
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Tap: func(traffic mcpruntime.Traffic) {
		mu.Lock()
		defer mu.Unlock()
		seen[traffic.Kind] += traffic.Server + " " + traffic.Text
		panic("a faulty tap")
	}})
	defer manager.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "tapped", Version: "1"}, nil)
	session, err := manager.NewSession(t.Context(), &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{{
		Name: "s", Transport: func(ctx context.Context) (mcp.Transport, error) {
			ours, theirs := mcp.NewInMemoryTransports()
			_, err := server.Connect(ctx, theirs, nil)
			return ours, err
		},
	}}})
	if err == nil {
		_, err = session.Request(t.Context(), &mcpruntime.Request{Server: "s", Method: "ping"})
	}
	if err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if !strings.HasPrefix(seen[mcpruntime.TrafficSent], "s {") || !strings.Contains(seen[mcpruntime.TrafficReceived], `"tapped"`) {
		t.Errorf("the tap saw %q", seen)
	}
}

func TestTrafficKindsAreThoseOfTheTransports(t *testing.T) {
	kinds := []mcpruntime.TrafficKind{mcpruntime.TrafficSent, mcpruntime.TrafficReceived, mcpruntime.TrafficStderr, mcpruntime.TrafficHTTP}
	sameList(t, "kinds", kinds, transport.TapSent, transport.TapReceived, transport.TapStderr, transport.TapHTTP)
}
