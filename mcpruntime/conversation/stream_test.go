package conversation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

func eachTransport(t *testing.T, test func(*testing.T, *rig, func() *client)) {
	for _, name := range []string{"pipe", "HTTP with sessions", "stateless HTTP"} {
		t.Run(name, func(t *testing.T) {
			if name == "pipe" {
				r := newRig(t, nil)
				test(t, r, r.local)
				return
			}
			r := newRig(t, &Options{Identify: byHeader})
			test(t, r, func() *client { return r.remote(name == "stateless HTTP", "X-User", "ada", nil) })
		})
	}
}

func TestStreamOfAnEmptyConversationAndItsCancellation(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig, connect func() *client) {
		c := connect()
		id := c.create(`{}`)
		ctx, cancel := context.WithCancel(t.Context())
		result := c.stream(ctx, id, 0)
		want := `{"conversationId":"` + id + `","initialState":{"events":[],"lastSeq":0},"requestId":"token"}`
		if got := <-c.notices; string(got) != want {
			t.Errorf("got %s", got)
		}
		c.send(id, "hi")
		c.expect(EventUserMessage, EventTurnStarted)
		cancel()
		<-result
		<-r.ended

		// The turn outlives the stream, and another picks up where that left off.
		(<-r.turns).complete()
		c.stream(t.Context(), id, 2)
		events := c.next().InitialState.Events
		if len(events) == 0 {
			events = append(events, *c.next().Event)
		}
		if len(events) != 1 || events[0].Seq != 3 || events[0].Type != EventTurnCompleted {
			t.Errorf("resumed with %+v", events)
		}
	})
}

func TestStreamsTakeOverWithNoGapOrRepeat(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig, connect func() *client) {
		const emitted = 400
		first, second := connect(), connect()
		id := first.create(`{"prompt":"go"}`)
		turn := <-r.turns
		firstResult := first.stream(t.Context(), id, 0)
		initial := first.next().InitialState
		half := make(chan struct{})
		turn.end <- func() error {
			for i := range emitted {
				if i == emitted/2 {
					close(half)
				}
				if err := turn.Emit("tick", nil); err != nil {
					return err
				}
				runtime.Gosched()
			}
			return nil
		}
		<-half
		second.stream(t.Context(), id, 0)

		follow := func(c *client, events []Event, last int) {
			t.Helper()
			for len(events) < last {
				events = append(events, *c.next().Event)
			}
			for i, e := range events {
				if e.Seq != i+1 {
					t.Fatalf("event %d has seq %d", i+1, e.Seq)
				}
			}
		}
		ended := <-firstResult
		last, err := strconv.Atoi(string(rawjson.Get(ended, "lastSeq")))
		if err != nil || ended.text("reason") != "superseded" {
			t.Fatalf("the first stream ended with %s", ended)
		}
		follow(first, initial.Events, last)
		follow(second, second.next().InitialState.Events, emitted+3)
		if len(first.notices)+len(second.notices) > 0 {
			t.Error("there are events beyond the last")
		}
	})
}

func TestHeartbeatFindsAClientGone(t *testing.T) {
	r := newRig(t, &Options{Identify: byHeader, Heartbeat: 10 * time.Millisecond})
	c := r.remote(false, "X-User", "ada", nil)
	params := &mcp.CallToolParams{Name: "conversationStream", Arguments: map[string]string{"conversationId": c.create(`{}`)}}
	params.SetProgressToken("token")
	go func() { _, _ = c.session.CallTool(context.Background(), params) }()
	c.next()
	if beat := c.next(); beat.Event != nil || beat.InitialState != nil {
		t.Errorf("got %+v", beat)
	}
	c.hangUp()
	<-r.ended
}

func TestLargePastFollowsTheInitialState(t *testing.T) {
	r := newRig(t, nil)
	c := r.local()
	id := c.create(`{"prompt":"go"}`)
	turn := <-r.turns
	for range 2 {
		if err := turn.Emit("page", rawjson.Quote(strings.Repeat("x", maxInitialBytes/2))); err != nil {
			t.Fatal(err)
		}
	}
	c.stream(t.Context(), id, 0)
	if initial := c.next().InitialState; len(initial.Events) != 3 || initial.LastSeq != 4 || c.expect("page").Seq != 4 {
		t.Errorf("%d events of %d", len(initial.Events), initial.LastSeq)
	}
}

func TestFailedTurnTellsOnlyTheLog(t *testing.T) {
	var log bytes.Buffer
	r := newRig(t, &Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	c := r.local()
	id := c.create(`{}`)
	c.stream(t.Context(), id, 0)
	c.next()
	for words, rest := range map[string]func() error{
		"quota":    func() error { return errors.New("quota") },
		"panicked": func() error { panic("broken") },
		"exited":   func() error { runtime.Goexit(); return nil },
	} {
		c.send(id, "hi")
		turn := <-r.turns
		turn.end <- rest
		if e := c.expect(EventUserMessage, EventTurnStarted, EventTurnFailed); e.Data != nil || !strings.Contains(log.String(), words) {
			t.Errorf("event %+v, log %s", e, &log)
		}
		if turn.Emit("late", nil) == nil {
			t.Error("an event followed its turn's end")
		}
	}
}

func TestEmitAndSendAreBounded(t *testing.T) {
	r := newRig(t, &Options{MaxBytes: 2000})
	c := r.local()
	id := c.create(`{"prompt":"go"}`)
	turn := <-r.turns
	large := strings.Repeat("x", 2000)
	if turn.Emit(EventTurnCompleted, nil) == nil || turn.Emit("", nil) == nil || turn.Emit("x", json.RawMessage("{")) == nil {
		t.Error("a forged or broken event was taken")
	}
	if err := turn.Emit("x", rawjson.Quote(large)); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
	if sent, created := c.send(id, large), c.call("conversationCreate", `{"prompt":%q}`, large); sent.code() != "limitExceeded" || created.code() != "limitExceeded" {
		t.Errorf("got %s and %s", sent, created)
	}
	if got := c.call("conversationsList", `{}`); strings.Count(string(got), "conversationId") != 1 || !strings.Contains(string(got), `"lastSeq":2`) {
		t.Errorf("a refusal left something behind: %s", got)
	}
}

func TestDeleteAndCloseEndEveryTurn(t *testing.T) {
	for reason, code := range map[string]string{"deleted": "notFound", "closed": "closed"} {
		r := newRig(t, nil)
		c := r.local()
		id := c.create(`{"prompt":"running"}`)
		<-r.turns
		c.send(id, "waiting")
		result := c.stream(t.Context(), id, 0)
		c.next()
		if reason == "closed" {
			r.Close()
		} else if !r.Delete("", ID(id)) {
			t.Error("Delete found nothing")
		}
		c.expect(EventTurnCancelled, EventTurnCancelled)
		if got := <-result; string(got) != `{"lastSeq":5,"reason":"`+reason+`"}` || len(r.turns) > 0 {
			t.Errorf("got %s", got)
		}
		if got := c.send(id, "late"); got.code() != code {
			t.Errorf("got %s", got)
		}
	}
}
