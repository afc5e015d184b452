package proxy

import (
	"encoding/json"
	"sync"
	"time"
)

const (
	// maxRootsWait is how long a server has to ask again, once told that the roots have changed.
	maxRootsWait = time.Second
	// rootsSettling lets it apply them, which it does not acknowledge.
	rootsSettling = 100 * time.Millisecond
)

// lateRoots serves the legacy servers that ask for the roots as they start, when a
// modern client has no request on which to be asked. Such a server is refused. Before
// its next call the client is asked, and the server is told that the roots have changed.
type lateRoots struct {
	mu      sync.Mutex
	known   json.RawMessage          // the client's latest answer
	refused map[string]chan struct{} // by server; closed when it has had them
}

// answer returns the roots for a server that asks outside any call, or nil.
func (l *lateRoots) answer(server string) json.RawMessage {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch served := l.refused[server]; {
	case l.known != nil && served != nil:
		close(served)
		delete(l.refused, server)
	case l.known == nil && served == nil:
		if l.refused == nil {
			l.refused = map[string]chan struct{}{}
		}
		l.refused[server] = make(chan struct{})
	}
	return l.known
}

func (l *lateRoots) awaitedBy(server string) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused[server]
}

func (l *lateRoots) learn(roots json.RawMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known = roots
}
