package mcpruntime

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A connection publishes its state first, and then tells its Sessions one by one.
func TestACatalogHasAServerWhoseStartTheSessionHasYetToHearOf(t *testing.T) {
	m := NewManager(nil)
	defer m.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "srv"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	release := make(chan struct{})
	held := func(ctx context.Context) (mcp.Transport, error) {
		<-release
		ours, theirs := mcp.NewInMemoryTransports()
		_, err := server.Connect(ctx, theirs, nil)
		return ours, err
	}
	s, err := m.NewSession(t.Context(), &SessionOptions{Servers: []Server{{Name: "srv", Transport: held}}})
	if err != nil {
		t.Fatal(err)
	}
	stale := s.catalog.snapshot()
	close(release)
	if err := s.WaitForServer(t.Context(), "srv"); err != nil || len(stale.Starting()) != 1 {
		t.Fatalf("starting = %q, %v", stale.Starting(), err)
	}

	stale.generation = s.servers.generation.Load() // As if the news had not arrived.
	catalog := s.catalog.snapshot()
	if _, found := catalog.Lookup("mcp__srv__echo"); !found || len(catalog.Starting()) > 0 {
		t.Errorf("the catalog has %d tools, and waits for %q", len(catalog.All()), catalog.Starting())
	}
}
