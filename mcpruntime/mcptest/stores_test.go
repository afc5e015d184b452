package mcptest_test

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

func TestPauseStores(t *testing.T) {
	for name, store := range map[string]pause.Store{"memory": pause.NewMemoryStore(), "directory": pause.NewDirStore(t.TempDir())} {
		t.Run(name, func(t *testing.T) { mcptest.TestPauseStore(t, func() pause.Store { return store }) })
	}
}

func TestConversationStores(t *testing.T) {
	for name, store := range map[string]conversation.Store{"memory": conversation.NewMemoryStore(), "directory": conversation.NewDirStore(t.TempDir())} {
		t.Run(name, func(t *testing.T) { mcptest.TestConversationStore(t, func() conversation.Store { return store }) })
	}
}
