package pause_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

func ExampleNewDirStore() {
	dir, err := os.MkdirTemp("", "paused")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()

	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
		Pauses: &mcpruntime.PauseOptions{Store: pause.NewDirStore(dir), TTL: time.Hour},
	})
	if err != nil {
		log.Fatal(err)
	}
	waiting, err := s.PausedCalls(ctx)
	fmt.Println(len(waiting), err)
	// Output: 0 <nil>
}
