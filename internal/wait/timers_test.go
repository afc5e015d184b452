package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALateTimerGivesGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for late, want := range map[time.Duration]time.Duration{
			0: 0, time.Millisecond: 0, 60 * time.Millisecond: 250 * time.Millisecond, time.Second: time.Second, time.Hour: 2 * time.Second,
		} {
			ctx, cancel := context.WithDeadline(t.Context(), time.Now().Add(-late))
			if cancel(); GraceAfter(ctx) != want {
				t.Errorf("%v late: got %v, want %v", late, GraceAfter(ctx), want)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		cancel()
		if time.Sleep(time.Hour); GraceAfter(ctx) != 0 {
			t.Error("a cancelled context gave grace")
		}
	})
}
