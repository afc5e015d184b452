package mcpruntime_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// publisher is a go-sdk server that tells only its subscribers of updates.
type publisher struct {
	*mcptest.Server
	sdk        *mcp.Server
	subscribes int
	stalls     bool // it never answers a subscription
}

func newPublisher() *publisher {
	p := &publisher{}
	p.sdk = mcp.NewServer(&mcp.Implementation{Name: "publisher", Version: "1"}, &mcp.ServerOptions{
		SubscribeHandler: func(ctx context.Context, _ *mcp.SubscribeRequest) error {
			p.subscribes++
			if p.stalls {
				<-ctx.Done()
			}
			return ctx.Err()
		},
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	p.sdk.AddResource(&mcp.Resource{Name: "a", URI: "file:///a"}, nil)
	p.Server = mcptest.NewServer(p.sdk)
	return p
}

func (p *publisher) declare(version string) mcpruntime.Server {
	server := p.Declare("srv")
	server.ProtocolVersion = version
	return server
}

// heard updates two resources, and returns those that a Session is told of.
func (p *publisher) heard(t *testing.T, events *mcptest.Recorder) (uris []string) {
	t.Helper()
	synctest.Wait()
	before := len(events.Events(mcpruntime.EventResourceUpdated))
	for _, uri := range []string{"file:///a", "file:///b"} {
		noError(t, p.sdk.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: uri}))
		synctest.Wait()
	}
	for _, e := range events.Events(mcpruntime.EventResourceUpdated)[before:] {
		uris = append(uris, e.URI)
	}
	return uris
}

func subscribeTo(t *testing.T, s *mcpruntime.Session, uri string) (unsubscribe func()) {
	t.Helper()
	unsubscribe, err := s.Subscribe(soon(t), "srv", uri)
	noError(t, err)
	return unsubscribe
}

func TestSubscriptionOutlivesCrashesAndReloads(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		synctest.Test(t, func(t *testing.T) {
			p := newPublisher()
			s, events := openAs(t, newManager(t, nil), "", p.declare(version))
			unsubscribe := subscribeTo(t, s, "file:///a")
			sameList(t, "updates", p.heard(t, events), "file:///a")

			noError(t, s.SetServers([]mcpruntime.Server{p.declare(version)}))
			sameList(t, "updates after an idle reload", p.heard(t, events), "file:///a")
			if p.subscribes != 1 {
				t.Errorf("it subscribed %d times, with a gap between", p.subscribes)
			}

			p.Refuse(errors.New("restarting"))
			p.Drop()
			time.Sleep(10 * time.Second)
			p.Refuse(nil)
			time.Sleep(time.Minute)
			sameList(t, "updates after a crash", p.heard(t, events), "file:///a")

			p = newPublisher()
			noError(t, s.SetServers([]mcpruntime.Server{asLazy(p.declare(version))}))
			sameList(t, "updates from a replacement", p.heard(t, events), "file:///a")
			unsubscribe()
			unsubscribe()
			sameList(t, "updates after unsubscribing", p.heard(t, events))
		})
	})
}

func TestAReloadTakesOverASubscriptionThatIsNotYetAgreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := newPublisher(), newPublisher()
		old.stalls = true
		s, events := openAs(t, newManager(t, nil), "", old.declare(testserver.Modern))
		noError(t, s.WaitForServer(soon(t), "srv"))
		subscribed := make(chan error, 1)
		go func() {
			_, err := s.Subscribe(soon(t), "srv", "file:///a")
			subscribed <- err
		}()
		synctest.Wait()
		noError(t, s.SetServers([]mcpruntime.Server{next.declare(testserver.Modern)}))
		noError(t, <-subscribed)
		sameList(t, "updates", next.heard(t, events), "file:///a")
	})
}

func TestSessionsShareAConnectionButNotSubscriptions(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		synctest.Test(t, func(t *testing.T) {
			p, m := newPublisher(), newManager(t, nil)
			server := p.declare(version)
			server.Sharing = mcpruntime.Global
			first, firstEvents := openAs(t, m, "a", server)
			second, secondEvents := openAs(t, m, "b", server)
			subscribeTo(t, first, "file:///a")
			subscribeTo(t, second, "file:///a")
			sub, err := second.Subagent(nil)
			noError(t, err)
			subscribeTo(t, sub, "file:///b")
			sameList(t, "the first's updates", p.heard(t, firstEvents), "file:///a")
			noError(t, first.Close())
			time.Sleep(time.Hour) // A subscription keeps it from being idle.
			sameList(t, "the second's updates", p.heard(t, secondEvents), "file:///a", "file:///b")
			noError(t, sub.Close())
			sameList(t, "the second's updates", p.heard(t, secondEvents), "file:///a")
		})
	})
}

func TestUpdateOfAPartCountsForTheWhole(t *testing.T) {
	backend := &testserver.Server{Capabilities: `{"resources":{"subscribe":true}}`, Handlers: map[string]testserver.Handler{
		"resources/subscribe": func(r *testserver.Request) (string, error) {
			if strings.Contains(string(r.Params), "private") {
				return testserver.Fail(jsonrpc.CodeInvalidParams, "not yours", "")(r)
			}
			return "{}", nil
		},
	}}
	s, events := openAs(t, newManager(t, nil), "", remote(t, backend))
	_, err := s.Subscribe(soon(t), "srv", "file:///private")
	errorSays(t, err, "not yours")
	subscribeTo(t, s, "file:///do")
	subscribeTo(t, s, "file:///docs")
	backend.Await(t, "streams", 1)
	backend.Notify("notifications/resources/updated", `{"uri":"file:///private"}`)
	backend.Notify("notifications/resources/updated", `{"uri":"file:///docs/a.md"}`)
	if got := awaitEvent(t, events, mcpruntime.EventResourceUpdated).URI; got != "file:///docs" {
		t.Errorf("URI = %s", got)
	}

	_, err = open(t, remote(t, &testserver.Server{})).Subscribe(soon(t), "srv", "file:///a")
	errorSays(t, err, "does not offer subscriptions")
}
