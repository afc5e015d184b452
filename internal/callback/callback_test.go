package callback

import (
	"slices"
	"sync"
	"testing"
)

func TestActiveNamesExactlyTheGuardsOnTheStack(t *testing.T) {
	want := Stack{1, 2, 6, 1<<40 + 5, 1<<64 - 1, 6, 1 << 63, 77}
	var got, elsewhere Stack
	var nest func(ids Stack) error
	nest = func(ids Stack) error {
		if len(ids) > 0 {
			return Guard{id: ids[len(ids)-1]}.Run("f", func() error { return nest(ids[:len(ids)-1]) })
		}
		var other sync.WaitGroup
		other.Go(func() { elsewhere = Active() })
		other.Wait()
		got = Active()
		return nil
	}
	if err := nest(want); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d, %v", got, err)
	}
	if !got.Has(Guard{id: 77}) || got.Has(Guard{id: 3}) || len(elsewhere) > 0 || len(Active()) > 0 {
		t.Errorf("inside %d, on another goroutine %d, afterwards %d", got, elsewhere, Active())
	}
}
