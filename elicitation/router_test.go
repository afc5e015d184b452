package elicitation

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var ada = Owner{Tenant: "ada", SessionID: "s1"}

// park asks in the background, and returns when the question has got as far as it can.
func park(ctx context.Context, r *Router, owner Owner, req Request) <-chan Event {
	req.Tenant, req.SessionID = owner.Tenant, owner.SessionID
	result := make(chan Event, 1)
	go func() {
		answer, err := r.Review(ctx, &req)
		result <- Event{Response: answer, Err: err}
	}()
	synctest.Wait()
	return result
}

func TestRouterTakesOnlyItsOwnersValidAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRouter(nil)
		defer r.Close()
		result := park(t.Context(), r, ada, *form(t, `{"required":["n"],"properties":{"n":{"type":"integer"},"d":{"default":1}}}`))
		park(t.Context(), r, ada, Request{Kind: KindConfirm, ID: "later"})
		open := r.Open(ada)
		if len(open) != 2 || open[0].ID == "" || open[1].ID != "later" {
			t.Fatalf("open: %+v", open)
		}
		id, good := open[0].ID, Response{Action: Accept, Content: raw(`{"n":2}`)}
		for _, other := range []Owner{{}, {"ada", ""}, {"ada", "s2"}, {"bob", "s1"}} {
			if err := r.Answer(other, id, good); !errors.Is(err, ErrNotOpen) || len(r.Open(other)) > 0 {
				t.Errorf("%v: %v", other, err)
			}
		}
		for _, bad := range []Response{{}, {Action: "yes"}, {Action: Accept}} {
			if err := r.Answer(ada, id, bad); !errors.Is(err, ErrInvalidAnswer) || r.Len() != 2 {
				t.Errorf("%+v: %v", bad, err)
			}
		}
		if err := r.Answer(ada, id, good); err != nil {
			t.Fatal(err)
		}
		if got := <-result; got.Err != nil || string(got.Response.Content) != `{"n":2,"d":1}` {
			t.Errorf("got %+v", got)
		}
		if err := r.Answer(ada, id, good); !errors.Is(err, ErrNotOpen) || r.Len() != 1 {
			t.Errorf("second answer: %v", err)
		}
	})
}

func TestRouterIDsAreEachOwners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRouter(nil)
		defer r.Close()
		req := Request{Kind: KindConfirm, ID: "q"}
		park(t.Context(), r, ada, req)
		park(t.Context(), r, Owner{Tenant: "bob"}, req)
		if got := <-park(t.Context(), r, ada, req); got.Err == nil || r.Len() != 2 {
			t.Errorf("a repeated id gave %v, with %d open", got.Err, r.Len())
		}
	})
}

func TestRouterCloseWaitsForDeliveries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		r := NewRouter(&RouterOptions{Notify: func(e Event) {
			if e.Kind == EventAbandoned {
				<-release
			}
		}})
		result := park(t.Context(), r, ada, Request{Kind: KindConfirm})
		var closed atomic.Int32
		for range 2 {
			go func() { r.Close(); closed.Add(1) }()
			synctest.Wait()
		}
		if closed.Load() != 0 {
			t.Error("Close returned during a delivery")
		}
		close(release)
		if got := <-result; !errors.Is(got.Err, ErrAbandoned) {
			t.Errorf("got %v", got.Err)
		}
		if got := <-park(t.Context(), r, ada, Request{}); !errors.Is(got.Err, ErrAbandoned) || closed.Load() != 2 {
			t.Errorf("after Close: %v", got.Err)
		}
	})
}

func TestRouterMayBeUsedFromNotify(t *testing.T) {
	var r *Router
	var closeAt func(depth int)
	closeAt = func(depth int) {
		if depth == 0 {
			r.Close()
			return
		}
		closeAt(depth - 1)
	}
	var seen []EventKind
	r = NewRouter(&RouterOptions{Notify: func(e Event) {
		seen = append(seen, e.Kind)
		if err := r.Answer(Owner{}, e.Request.ID, Response{Action: Accept}); (err == nil) != (e.Kind == EventOpened) {
			t.Errorf("answering on %s: %v", e.Kind, err)
		}
		closeAt(200)
	}})
	answer, err := r.Review(t.Context(), &Request{Kind: KindConfirm})
	if err != nil || answer.Action != Accept || !slices.Equal(seen, []EventKind{EventOpened, EventAnswered}) {
		t.Errorf("got %+v, %v after %v", answer, err, seen)
	}
}

func TestRouterAbandonsWhenNotifyPanics(t *testing.T) {
	r := NewRouter(&RouterOptions{Notify: func(Event) { panic("broken") }})
	defer r.Close()
	if _, err := r.Review(t.Context(), &Request{}); !errors.Is(err, ErrAbandoned) || r.Len() != 0 {
		t.Errorf("got %v, with %d open", err, r.Len())
	}
}

func TestRouterEndsEachQuestionOnceUnderRaces(t *testing.T) {
	const rounds, each = 50, 100
	totals := map[EventKind]int{}
	for range rounds {
		var (
			mu               sync.Mutex
			events           = map[string][]EventKind{}
			opened, all      sync.WaitGroup
			answers, accepts [each]atomic.Int32
			start            = make(chan struct{})
		)
		r := NewRouter(&RouterOptions{Notify: func(e Event) {
			mu.Lock()
			defer mu.Unlock()
			if events[e.Request.ID] = append(events[e.Request.ID], e.Kind); e.Kind == EventOpened {
				opened.Done()
			}
		}})
		opened.Add(each)
		for i := range each {
			id := strconv.Itoa(i)
			ctx, cancel := context.WithCancel(t.Context())
			all.Go(func() {
				if got, _ := r.Review(ctx, &Request{ID: id, Kind: KindConfirm}); got.Action == Accept {
					accepts[i].Add(1)
				}
			})
			answer := func() {
				if <-start; r.Answer(Owner{}, id, Response{Action: Accept}) == nil {
					answers[i].Add(1)
				}
			}
			all.Go(answer)
			all.Go(func() { <-start; cancel() })
			all.Go(answer)
			if i == each/2 {
				all.Go(func() {
					<-start
					r.Close()
					mu.Lock()
					defer mu.Unlock()
					for id, got := range events {
						if len(got) != 2 {
							t.Errorf("when Close returned, question %s had %v", id, got)
						}
					}
				})
			}
		}
		opened.Wait()
		close(start)
		all.Wait()
		for i := range each {
			want, n := []EventKind{EventOpened, EventAbandoned}, answers[i].Load()
			if n > 0 {
				want[1] = EventAnswered
			}
			if got := events[strconv.Itoa(i)]; !slices.Equal(got, want) || n > 1 || accepts[i].Load() != n {
				t.Fatalf("question %d: events %v, %d answers taken, %d returned", i, got, n, accepts[i].Load())
			}
			totals[want[1]]++
		}
	}
	if len(totals) != 2 {
		t.Errorf("only one ending was exercised: %v", totals)
	}
}
