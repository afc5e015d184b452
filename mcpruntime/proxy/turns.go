package proxy

import (
	"context"
	"sync"
	"time"
)

// maxTurnWait is how long a call waits for its turn at a server that has never asked anything.
const maxTurnWait = time.Second

// turns lets one call at a time run on a legacy server, so that a question which names
// no call can be tied to one. A call that is held gives up its turn.
type turns struct {
	mu      sync.Mutex
	servers map[string]chan struct{} // each holds a token while a call has the turn
	asking  stringSet
}

func (t *turns) take(ctx context.Context, server string) (end func(), _ error) {
	turn, timer := t.of(server), time.NewTimer(maxTurnWait)
	defer timer.Stop()
	for {
		select {
		case turn <- struct{}{}:
			return func() { <-turn }, nil
		case <-timer.C:
			if !t.asking.has(server) {
				return func() {}, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (t *turns) of(server string) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.servers == nil {
		t.servers = map[string]chan struct{}{}
	}
	if t.servers[server] == nil {
		t.servers[server] = make(chan struct{}, 1)
	}
	return t.servers[server]
}

// noteQuestion records that a server has asked without naming a call. From then on
// its calls wait for as long as it takes.
func (t *turns) noteQuestion(server string) { t.asking.add(server) }
