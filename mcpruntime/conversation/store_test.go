package conversation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// past returns what a new stream begins with.
func (c *client) past(id string) []Event {
	c.t.Helper()
	c.stream(c.t.Context(), id, 0)
	return c.next().InitialState.Events
}

func types(events []Event) string {
	var names []string
	for _, e := range events {
		names = append(names, string(e.Type))
	}
	return strings.Join(names, " ")
}

func texts(history []Exchange) (joined string) {
	for _, e := range history {
		joined += e.Message.Content[0].Text
	}
	return joined
}

// failingStore fails its appends while down is set. With lossy they take effect all the same.
type failingStore struct {
	Store
	down  atomic.Bool
	lossy bool
}

func (f *failingStore) Append(ctx context.Context, change *Change, at Position) (Position, error) {
	if !f.down.Load() {
		return f.Store.Append(ctx, change, at)
	}
	if f.lossy {
		_, _ = f.Store.Append(ctx, change, at)
	}
	return 0, errors.New("no route to secret.internal")
}

func TestConversationsSurviveACrash(t *testing.T) {
	dir := t.TempDir()
	dying := &failingStore{Store: NewDirStore(dir)}
	r := newRig(t, &Options{Store: dying})
	c := r.local()
	id, empty := c.create(`{"prompt":"a","model":"m"}`), c.create(`{}`)
	first := <-r.turns
	if err := first.Emit("said", json.RawMessage("{\n\"n\": 9007199254740993}")); err != nil {
		t.Fatal(err)
	}
	first.complete()
	c.send(id, "b")
	(<-r.turns).complete()
	branch := c.send(id, "c", fmt.Sprintf(`"parentMessageId":%q`, first.Message.ID)).text("messageId")
	if err := (<-r.turns).Emit("half", nil); err != nil {
		t.Fatal(err)
	}
	waiting := c.send(id, "d").text("messageId")
	before := c.past(id)
	dying.down.Store(true) // Nothing more reaches the disk, as if the process were killed.
	r.Close()

	r = newRig(t, &Options{Store: NewDirStore(dir)})
	c = r.local()
	if list := r.List(); len(list) != 2 || list[0].ID != ID(id) || list[0].Running || list[1].ID != ID(empty) {
		t.Errorf("the host's list: %+v", list)
	}
	listed := slices.Collect(rawjson.Elements(rawjson.Get(c.call("conversationsList", `{}`), "conversations")))
	if got := reply(listed[1]); got.text("title") != "a" || got.text("lastMessageId") != waiting ||
		rawjson.BoolAt(listed[1], "running") || rawjson.IntAt(listed[1], "lastSeq") != len(before)+2 {
		t.Errorf("the client's list: %s", listed)
	}
	after := c.past(id)
	if added := after[len(before):]; !reflect.DeepEqual(after[:len(before)], before) || types(added) != "turnFailed turnFailed" ||
		added[0].MessageID != MessageID(branch) || added[1].MessageID != MessageID(waiting) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
	c.send(id, "e")
	turn := <-r.turns
	if texts(turn.History) != "acd" || turn.Message.Settings.Model != "m" || string(turn.History[0].Events[1].Data) != `{ "n": 9007199254740993}` {
		t.Errorf("the next turn: %+v", turn.Turn)
	}
}

func TestAnotherProcessTakesOver(t *testing.T) {
	store := NewMemoryStore()
	old, young := newRig(t, &Options{Store: store}), newRig(t, &Options{Store: store})
	a, b := old.local(), young.local()
	id := a.create(`{"prompt":"a"}`)
	turn := <-old.turns
	ended := a.stream(t.Context(), id, 0)
	a.next()

	young.List() // A job that expires conversations disturbs no turn.
	if err := turn.Emit("early", nil); err != nil {
		t.Fatal(err)
	}
	a.expect("early")
	b.send(id, "b")
	(<-young.turns).complete()
	if err := turn.Emit("late", nil); err == nil {
		t.Error("both processes wrote to the conversation")
	}
	if got := <-ended; got.text("reason") != "interrupted" {
		t.Errorf("the old stream: %s", got)
	}
	young.Close()
	if got := types(a.past(id)); got != "userMessage turnStarted early turnFailed userMessage turnStarted turnCompleted" &&
		got != "userMessage turnStarted early turnFailed userMessage turnStarted turnCancelled" {
		t.Errorf("back in the first process: %s", got)
	}
}

func TestAFailedWriteFailsTheTurnAndNoMore(t *testing.T) {
	for lossy, want := range map[bool]string{false: "userMessage turnStarted turnFailed", true: "userMessage turnStarted said turnFailed"} {
		store := &failingStore{Store: NewMemoryStore(), lossy: lossy}
		r := newRig(t, &Options{Store: store})
		c := r.local()
		id, other := c.create(`{"prompt":"a"}`), c.create(`{}`)
		turn := <-r.turns
		store.down.Store(true)
		if turn.Emit("said", nil) == nil {
			t.Error("Emit hid the failure")
		}
		if got := c.send(other, "b"); got.code() != "unavailable" || strings.Contains(string(got), "secret") {
			t.Errorf("got %s", got)
		}
		store.down.Store(false)
		if got := types(c.past(id)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestClientDeletesItsOwnToMakeRoom(t *testing.T) {
	r := newRig(t, &Options{Identify: byHeader, MaxConversations: 1, Store: NewDirStore(t.TempDir())})
	ada, bob := r.remote(true, "X-User", "ada", nil), r.remote(true, "X-User", "bob", nil)
	id := ada.create(`{"prompt":"a"}`)
	<-r.turns
	ended := ada.stream(t.Context(), id, 0)
	ada.next()
	remove := func(c *client) string { return c.call("conversationDelete", `{"conversationId":%q}`, id).code() }
	got := []string{ada.call("conversationCreate", `{}`).code(), remove(bob), remove(ada), remove(ada), (<-ended).text("reason"), ada.call("conversationCreate", `{}`).code()}
	if want := []string{"limitExceeded", "notFound", "", "notFound", "deleted", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInlineFileNeedsNoName(t *testing.T) {
	r := newRig(t, nil)
	c := r.local()
	if got := c.call("conversationSendMessage", `{"conversationId":%q,"content":[{"type":"file","data":"aGk="}]}`, c.create(`{}`)); got.code() != "" {
		t.Fatalf("got %s", got)
	}
	if part := (<-r.turns).Message.Content[0]; string(part.Data) != "hi" || part.Name != "" {
		t.Errorf("got %+v", part)
	}
}

// golden returns a copy of the stored conversation of version 1, and its log's path.
func golden(t *testing.T) (store Store, log string) {
	dir := dirStore(t.TempDir())
	if err := os.CopyFS(string(dir), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	return dir, dir.path("", "conv_1", logSuffix)
}

func edit(t *testing.T, path string, change func([]byte) []byte) []byte {
	data, err := os.ReadFile(path)
	if err == nil {
		data = change(data)
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestVersion1OpensEvenWithAWriteCutShort(t *testing.T) {
	store, log := golden(t)
	edit(t, log, func(data []byte) []byte { return append(data, `{"seq":5,"time":"`+strings.Repeat("2", 999)...) })
	r := newRig(t, &Options{Store: store})
	c := r.local()
	want := `{"conversations":[{"conversationId":"conv_1","createdAt":"2026-01-02T03:04:05Z","lastMessageId":"msg_1","lastSeq":4,"running":false,"title":"Hello"}]}`
	if got := c.call("conversationsList", `{}`); string(got) != want {
		t.Errorf("got %s", got)
	}
	c.send("conv_1", "again")
	if turn := <-r.turns; texts(turn.History) != "Hello" || types(turn.History[0].Events) != "turnStarted agentMessage turnCompleted" || turn.Message.Settings.Model != "m" {
		t.Errorf("got %+v", turn.Turn)
	}
	r.Close()
	if got := newRig(t, &Options{Store: store}).local().past("conv_1"); len(got) != 7 {
		t.Errorf("after the next restart: %s", types(got))
	}
}

func TestUnreadableConversationIsLeftIntact(t *testing.T) {
	for _, c := range []struct{ old, with, deletion string }{
		{`"version":1`, `"version":2`, "unavailable"},
		{`"seq":3`, `"seq":9`, ""},
		{`"messageId":"msg_1","type":"turnStarted"`, `"messageId":"msg_2","type":"turnStarted"`, ""},
		{`"agentMessage"`, `agentMessage`, ""},
	} {
		store, log := golden(t)
		before := edit(t, log, func(data []byte) []byte { return bytes.Replace(data, []byte(c.old), []byte(c.with), 1) })
		client := newRig(t, &Options{Store: store}).local()
		got := client.send("conv_1", "again")
		if after, _ := os.ReadFile(log); got.code() != "unavailable" || !bytes.Equal(before, after) {
			t.Errorf("with %s: got %s, and the log is\n%s", c.with, got, after)
		}
		if got := client.call("conversationDelete", `{"conversationId":"conv_1"}`); got.code() != c.deletion {
			t.Errorf("deleting with %s: %s", c.with, got)
		}
	}
}

func TestDirStoreIsOwnerOnly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "new")
	newRig(t, &Options{Store: NewDirStore(dir)}).local().create(`{}`)
	paths, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	for _, path := range append(paths, dir, filepath.Dir(paths[0])) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestIdleConversationsLeaveMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		c := r.local()
		idle := c.create(`{"prompt":"a"}`)
		(<-r.turns).complete()
		c.create(`{"prompt":"running"}`)
		<-r.turns
		time.Sleep(maxIdle + time.Second)
		c.send("conv_unknown", "x")
		if len(r.copies) != 1 {
			t.Errorf("%d conversations are in memory", len(r.copies))
		}
		if c.send(idle, "b"); texts((<-r.turns).History) != "a" {
			t.Error("the idle conversation lost its past")
		}
	})
}

func TestTurnsShareTheirHistoryAndNeverChangeIt(t *testing.T) {
	var log eventLog
	var kept [][]Exchange
	byText := map[string]*message{}
	for _, step := range strings.Fields("a ab bc cd ce ef bg gh di") { // A parent, and the new message.
		text := step[len(step)-1:]
		byText[text] = &message{Message: Message{Content: []Part{{Text: text}}}, parent: byText[step[:len(step)-1]]}
		kept = append(kept, log.history(byText[text]))
	}
	for i, want := range []string{"", "a", "ab", "abc", "abc", "abce", "ab", "abg", "abcd"} {
		if got := texts(kept[i]); got != want {
			t.Errorf("turn %d has the history %q, want %q", i, got, want)
		}
	}
	if &kept[3][0] != &kept[5][0] {
		t.Error("turns on one branch each have a copy")
	}
}
