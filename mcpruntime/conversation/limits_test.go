package conversation

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

func TestDefaultLimits(t *testing.T) {
	r := newRig(t, nil)
	c := r.local()
	id := c.create(`{"prompt":"go"}`)
	turn := <-r.turns
	for range 255 {
		c.create(`{}`)
	}
	if got := c.call("conversationCreate", `{}`); got.code() != "limitExceeded" {
		t.Errorf("conversation 257: %s", got)
	}
	for args, want := range map[string]int{`{}`: 20, `{"limit":100}`: 100, `{"limit":101}`: 0} {
		if got := strings.Count(string(c.call("conversationsList", "%s", args)), "conversationId"); got != want {
			t.Errorf("%s lists %d, want %d", args, got, want)
		}
	}

	emit := func(size int) error {
		return turn.Emit("e", rawjson.Quote(strings.Repeat("x", size-eventOverhead-len(`e""`))))
	}
	if err := emit(8<<20 + 1); err == nil || errors.Is(err, ErrFull) {
		t.Errorf("an event past 8 MiB: %v", err)
	}
	held, _ := r.find("", ID(id))
	for room := 64<<20 - held.log.bytes; room > 0; room -= 8 << 20 {
		if err := emit(min(room, 8<<20)); err != nil {
			t.Fatalf("with room for %d bytes: %v", room, err)
		}
	}
	if err := turn.Emit("e", nil); !errors.Is(err, ErrFull) {
		t.Errorf("past 64 MiB: %v", err)
	}
}

func TestMessageIsRefusedPast8MiB(t *testing.T) {
	of := func(text string) (*draft, error) {
		return newMessage(nil, []Part{{Type: PartText, Text: text}}, Settings{})
	}
	small, _ := of("x")
	fits := strings.Repeat("x", 8<<20-len(small.encoded)+1)
	if _, err := of(fits); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	_, err := of(fits + "x")
	if f, ok := errors.AsType[*failure](err); !ok || f.Code != "limitExceeded" {
		t.Errorf("past it: %v", err)
	}
}
