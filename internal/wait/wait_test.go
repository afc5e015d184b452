package wait

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToItsBound(t *testing.T) {
	b := Backoff{First: 3, Max: 20}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	if got = append(got, b.Next()); !slices.Equal(got, []time.Duration{3, 6, 12, 20, 20, 3}) {
		t.Errorf("delays = %d", got)
	}
}

func TestASleepEndsByItsTimeItsChannelOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, io.EOF)
		defer cancel()
		began, wake := time.Now(), make(chan struct{}, 1)
		Signal(wake)
		Signal(wake)
		if err := errors.Join(Sleep(ctx, time.Second), SleepOr(ctx, time.Hour, wake)); err != nil || time.Since(began) != time.Second {
			t.Errorf("%v after %v", err, time.Since(began))
		}
		if err := SleepOr(ctx, time.Hour, wake); !errors.Is(err, io.EOF) || time.Since(began) != time.Minute {
			t.Errorf("%v after %v", err, time.Since(began))
		}
	})
}

func TestACounterIsWaitedForUntilItIsZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Counter
		began := time.Now()
		for _, d := range []time.Duration{time.Second, time.Minute} {
			c.Add()
			time.AfterFunc(d, c.Done)
		}
		if err := c.Wait(t.Context()); err != nil || time.Since(began) != time.Minute || c.Count() != 0 {
			t.Errorf("%v after %v", err, time.Since(began))
		}
	})
}

func TestABroadcastWakesThoseWhoLookedBeforeIt(t *testing.T) {
	var b Broadcast
	first, second := b.Changed(), b.Changed()
	b.Notify()
	<-first
	<-second
	select {
	case <-b.Changed():
		t.Error("a later waiter was woken")
	default:
	}
}
