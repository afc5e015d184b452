package redisstore

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestGoldenPauseAndConversation(t *testing.T) {
	s := &Store{opts: Options{Prefix: "mcpmoor:"}}
	pauses := pauseStore{s, ring(newKey, oldKey)}
	entry, err := pauses.decode("alice", memberKey(pauses.index("alice"), "pause_1"), redis.NewStringResult(string(golden("pause-v1.bin")), nil))
	if err != nil || entry.ID != "pause_1" || entry.Revision != 3 || !entry.Ended || string(entry.Data) != "secret\n" {
		t.Errorf("paused call: %+v, %v", entry, err)
	}
	key := memberKey(conversationStore{Store: s}.index("alice"), "conv_1")
	if record, err := pauses.keys.open(key, golden("conversation-v1.bin")); err != nil || string(record) != `{"seq":1}` {
		t.Errorf("a conversation's record: %q, %v", record, err)
	}
}
