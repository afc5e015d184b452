package mcpruntime

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A connection publishes its state first, and then tells its Sessions one by one.
func TestACatalogHasAServerWhoseStartTheSessionHasYetToHearOf(t *testing.T) {
	m := NewManager(nil)
	defer m.Close()
	stalled := func(ctx context.Context) (mcp.Transport, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	s, err := m.NewSession(t.Context(), &SessionOptions{Servers: []Server{{Name: "srv", Transport: stalled}}})
	if err != nil {
		t.Fatal(err)
	}
	if starting := s.snapshot().Starting(); len(starting) != 1 {
		t.Fatalf("starting = %q", starting)
	}

	c := s.binding("srv").conn.Load()
	next := *c.state()
	next.list = &toolList{tools: []*toolDef{{name: "echo", schema: []byte(anyObjectSchema)}}}
	c.snapshot.Store(&next)
	catalog, err := s.Catalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, found := catalog.Lookup("mcp__srv__echo"); !found || len(catalog.Starting()) > 0 {
		t.Errorf("the catalog has %d tools, and waits for %q", len(catalog.All()), catalog.Starting())
	}
}
