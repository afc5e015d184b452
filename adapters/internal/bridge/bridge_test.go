package bridge

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestIncomplete(t *testing.T) {
	for _, c := range []struct{ reason, arguments, want string }{
		{"tool_calls", `{"a":1}`, ""},
		{"STOP", ``, ""},
		{"", `{"a":}`, ""}, // whole, so the Session says what is wrong with it
		{"length", `{}`, "length"},
		{"stop_sequence", `{}`, "stop_sequence"}, // It can match inside the arguments.
		{"MALFORMED_FUNCTION_CALL", `{}`, "MALFORMED_FUNCTION_CALL"},
		{"tool-calls", `{"filter":"older th`, "the arguments end early"},
	} {
		if got := Incomplete(c.reason, []byte(c.arguments)); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestValueKeepsLargeIntegers(t *testing.T) {
	got, err := json.Marshal(Value([]byte(`[{"a":-9007199254740993},18446744073709551615,1.5,1e999]`)))
	if want := `[{"a":-9007199254740993},18446744073709551615,1.5,1.7976931348623157e+308]`; string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOrderCapsParallelCallsAndRunsWritesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		manager := mcpruntime.NewManager(nil)
		defer manager.Close()
		unused := mcpruntime.ToolExecutorFunc(nil)
		session, err := manager.NewSession(t.Context(), &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{
			{Name: "read", ReadOnly: true, Executor: unused}, {Name: "write", Executor: unused},
		}})
		if err != nil {
			t.Fatal(err)
		}
		catalog, err := session.Catalog(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var calls []*mcpruntime.Call
		for i := range 13 {
			calls = append(calls, &mcpruntime.Call{ID: fmt.Sprint(i), Name: "read"})
		}
		calls[10].Name = "write"
		order, release := NewOrder(catalog, calls), make(chan struct{})
		var running atomic.Int32
		for _, own := range calls {
			go func() {
				_, leave := order.Enter(t.Context(), func(call *mcpruntime.Call) bool { return call == own })
				running.Add(1)
				<-release
				leave()
			}()
		}
		for _, want := range []int32{maxParallel, 2, 1, 2} {
			synctest.Wait()
			if got := running.Swap(0); got != want {
				t.Fatalf("%d calls ran together, want %d", got, want)
			}
			for range want {
				release <- struct{}{}
			}
		}
	})
}
