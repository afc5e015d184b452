//go:build interop && unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/webservice/internal/demo"
	"github.com/mcpmoor/mcpmoor/internal/testing/redistest"
)

// A ledger is the servers' own count of the calls that reached them.
type ledger struct {
	mu      sync.Mutex
	arrived map[round]int
	killNow chan struct{}
}

// A round is a write, by its unique argument, with or without the answer to a form.
type round struct {
	ref      string
	answered bool
}

func (l *ledger) serve(w http.ResponseWriter, r *http.Request, servers *demo.Servers) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var message struct {
		Method string
		Params struct {
			Arguments      struct{ Ref string }
			InputResponses json.RawMessage
		}
	}
	if json.Unmarshal(body, &message) == nil && message.Method == "tools/call" {
		l.mu.Lock()
		l.arrived[round{message.Params.Arguments.Ref, message.Params.InputResponses != nil}]++
		l.mu.Unlock()
		if rand.N(20) == 0 { // Kills keep pace with the work, however fast the machine is.
			select {
			case l.killNow <- struct{}{}:
			default:
			}
		}
		time.Sleep(rand.N(20 * time.Millisecond))
	}
	servers.ServeHTTP(w, r)
}

// roundRobin knows nothing of users, or of which replica is down.
type roundRobin struct {
	replicas [2]atomic.Pointer[process]
	requests atomic.Uint32
}

func (p *roundRobin) start(t *testing.T) string {
	transport := &http.Transport{MaxIdleConnsPerHost: 100}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", p.replicas[p.requests.Add(1)%2].Load().addr
		},
	})
	t.Cleanup(func() { proxy.Close(); transport.CloseIdleConnections() })
	return proxy.URL
}

// A writer is a user who makes writes until enough have paused, and says yes to each.
type writer struct {
	user
	name     string
	made     int
	approved map[string]bool // by call id: it paused, and was answered
	calls    []callView      // as last seen
}

// step does what the page allows now, and reports whether all calls have ended.
func (w *writer) step(want int) (done bool) {
	resp := w.send(w.request(w.t.Context(), "GET", "/api/state", ""))
	state := parse[stateView](resp)
	if state.User == "" {
		return false
	}
	w.calls, done = state.Calls, len(w.approved) >= want
	starting := 0
	var tabs sync.WaitGroup
	defer tabs.Wait()
	for _, call := range w.calls {
		done = done && call.Outcome != nil
		for _, q := range call.Questions {
			w.approved[call.ID] = true
			for range 2 { // Two tabs race.
				tabs.Go(func() { w.send(w.request(w.t.Context(), "POST", answerPath(call.ID, q), asAlice)) })
			}
		}
		if call.Outcome == nil && !w.approved[call.ID] {
			starting++
		}
	}
	for range min(3, want-len(w.approved)-starting) {
		w.made++
		call := []string{`{"Name":"mcp__notebook__save","Arguments":{"path":"/a/b","ref":"%s/%d"}}`, `{"Name":"mcp__bistro__book","Arguments":{"guests":2,"ref":"%s/%d"}}`}[w.made%2]
		w.send(w.request(w.t.Context(), "POST", "/api/calls", fmt.Sprintf(call, w.name, w.made)))
	}
	return done
}

// Half of the writes pause twice, at an approval and at a form.
func TestPausedWritesRunAtMostOnceWhileReplicasAreKilled(t *testing.T) {
	const users, writesEach = 50, 20
	binary, proxy := buildService(t), &roundRobin{}
	seen := &ledger{arrived: map[round]int{}, killNow: make(chan struct{})}
	demoURL, _ := startDemo(t, seen.serve)
	site := proxy.start(t)
	args := []string{"-url", site, "-redis", redisURL(redistest.Start(t)), "-demo-url", demoURL}
	for i := range proxy.replicas {
		proxy.replicas[i].Store(startProcess(t, binary, args...))
	}

	writers, turns := make([]*writer, users), make(chan struct{}, 6) // More at once would only make the machine slow.
	for i := range writers {
		writers[i] = &writer{user: newUser(t, site), name: fmt.Sprint(i), approved: map[string]bool{}}
	}
	var writing sync.WaitGroup
	deadline := time.Now().Add(8 * time.Minute)
	for _, w := range writers {
		writing.Go(func() {
			for done := false; !done && time.Now().Before(deadline) && t.Context().Err() == nil; time.Sleep(200 * time.Millisecond) {
				turns <- struct{}{}
				done = w.step(writesEach)
				<-turns
			}
		})
	}
	written := make(chan struct{})
	go func() { writing.Wait(); close(written) }()
	kills := 0
	for ended := false; !ended; {
		select {
		case <-seen.killNow:
			time.Sleep(rand.N(50 * time.Millisecond))
			victim := &proxy.replicas[kills%2]
			victim.Load().kill()
			victim.Store(startProcess(t, binary, args...))
			kills++
		case <-written:
			ended = true
		}
	}

	seen.mu.Lock()
	defer seen.mu.Unlock()
	for r, times := range seen.arrived {
		if times > 1 {
			t.Errorf("%+v ran %d times", r, times)
		}
	}
	paused, endings := 0, map[string]int{}
	for _, w := range writers {
		paused += len(w.approved)
		for _, call := range w.calls {
			if ending := checkEnding(t, call, w.approved[call.ID], seen.arrived); w.approved[call.ID] {
				endings[ending]++
			}
		}
	}
	t.Logf("%d paused writes, %d kills: %v", paused, kills, endings)
	answered, unknown := endings["answered"], endings["outcome unknown, ran"]+endings["outcome unknown, did not run"]
	if paused < users*writesEach || answered+unknown != paused || answered < paused/2 {
		t.Error("want 1,000 paused writes, each ended, and most with an answer")
	}
	if kills < 10 || endings["outcome unknown, ran"] == 0 {
		t.Error("the kills missed the calls, so this shows nothing")
	}
}

// checkEnding holds what the person was told against what the servers saw.
func checkEnding(t *testing.T, call callView, approved bool, arrived map[round]int) string {
	ref := strings.Trim(call.Arguments[len(call.Arguments)-1].JSON, `"`)
	reached, ran, want := arrived[round{ref, false}] > 0, arrived[round{ref, false}] > 0, "Saved /a/b."
	if call.Arguments[0].Name == "guests" {
		ran, want = arrived[round{ref, true}] > 0, "Booked for Alice: 2 at 19:30, inside."
	}
	switch o := call.Outcome; {
	case reached && !approved:
		t.Errorf("%s was sent without approval", ref)
	case o != nil && *o == outcome{Text: want} && ran:
		return "answered"
	case o != nil && *o == *interrupted && ran:
		return "outcome unknown, ran"
	case o != nil && *o == *interrupted:
		return "outcome unknown, did not run"
	default:
		t.Errorf("%s ended with %+v; it ran: %t", ref, o, ran)
	}
	return "wrong"
}
