//go:build interop && unix

package redisstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/internal/testing/redistest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

func TestPauseAndConversationContracts(t *testing.T) {
	// A cluster refuses a script whose keys are in different slots, even on one node.
	ctx := t.Context()
	single, clustered := redistest.Start(t), redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t), "--cluster-announce-ip", "127.0.0.1")
	node := connect(t, clustered, Options{}).client
	must(node.ClusterAddSlotsRange(ctx, 0, 16383).Result())
	eventually(t, "the cluster", func() bool { return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{clustered.Addr}, ContextTimeoutEnabled: true})
	defer cluster.Close()

	for name, s := range map[string]*Store{"single": connect(t, single, Options{}), "cluster": must(New(cluster, &Options{Timeout: 30 * time.Second}))} {
		t.Run(name, func(t *testing.T) {
			mcptest.TestPauseStore(t, func() pause.Store { return must(s.Pauses(asKeys(newKey)...)) })
			mcptest.TestConversationStore(t, func() conversation.Store { return must(s.Conversations(asKeys(newKey)...)) })
		})
	}
}

func TestPausesAndConversationsAreSealedAndPaged(t *testing.T) {
	const count = 2*pageSize + 1
	s, ctx := connect(t, redistest.Start(t, "--appendfsync", "no", "--rdbcompression", "no"), Options{}), t.Context()
	pauses, conversations := must(s.Pauses(asKeys(oldKey)...)), must(s.Conversations(asKeys(oldKey)...))
	secret := []byte(`"hunter2"`)
	change := &conversation.Change{Caller: "alice", ID: "c", Record: secret, Summary: secret}
	end := must(conversations.Create(ctx, change, 1))
	for i := range count {
		end = must(conversations.Append(ctx, change, end))
		if err := pauses.Create(ctx, &pause.Entry{Tenant: "alice", ID: fmt.Sprint(i), Revision: 1, Data: secret, Expires: time.Now().Add(time.Hour)}, count); err != nil {
			t.Fatal(err)
		}
	}
	records, read, err := conversations.Read(ctx, "alice", "c", 1)
	if listed := must(pauses.List(ctx, "alice")); len(listed) != count || len(records) != count || read != end || err != nil {
		t.Errorf("%d paused calls, and %d records to %d: %v", len(listed), len(records), read, err)
	}
	for _, key := range must(s.client.Keys(ctx, "*").Result()) {
		if stored := key + must(s.client.Dump(ctx, key).Result()); strings.Contains(stored, "hunter2") || strings.Contains(stored, "alice") {
			t.Errorf("%s is readable", key)
		}
		if ttl := s.client.PTTL(ctx, key).Val(); strings.Contains(key, "paused") != (ttl > 0) {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}

	_, getErr := must(s.Pauses(asKeys(newKey)...)).Get(ctx, "alice", "0")
	_, _, readErr := must(s.Conversations(asKeys(newKey)...)).Read(ctx, "alice", "c", 0)
	if !errors.Is(getErr, ErrUnknownKey) || !errors.Is(readErr, ErrUnknownKey) {
		t.Errorf("with another key: %v; %v", getErr, readErr)
	}

	key := memberKey(s.indexKey("paused", "alice"), "0")
	must(s.client.HSet(ctx, key, "value", "mcpmoor/2\nlater").Result())
	swapped := must(pauses.Swap(ctx, &pause.Entry{Tenant: "alice", ID: "0", Revision: 2, Expires: time.Now().Add(time.Hour)}))
	if listed, err := pauses.List(ctx, "alice"); swapped || len(listed) != count-1 || !errors.Is(err, ErrNewerFormat) {
		t.Errorf("beside a newer format: swapped %v, and listed %d: %v", swapped, len(listed), err)
	}
}

func TestRekeyConversations(t *testing.T) {
	const count = pageSize + 2
	s, ctx := connect(t, redistest.Start(t, "--appendfsync", "no"), Options{}), t.Context()
	before, after := must(s.Conversations(asKeys(oldKey)...)), must(s.Conversations(asKeys(newKey)...))
	foreign := must(s.Conversations([]byte(oldKey[:16] + newKey[:16])))
	must(foreign.Create(ctx, &conversation.Change{Caller: "alice", ID: "foreign", Record: []byte("f"), Summary: []byte("f")}, 2))
	callers := []string{"alice", "bob"}
	for _, caller := range callers {
		end := must(before.Create(ctx, &conversation.Change{Caller: caller, ID: "c", Record: []byte("0"), Summary: []byte(caller)}, 2))
		for end < count {
			end = must(before.Append(ctx, &conversation.Change{Caller: caller, ID: "c", Record: fmt.Append(nil, end)}, end))
		}
	}

	if changed, err := s.RekeyConversations(ctx, asKeys(newKey, oldKey)...); changed != 2 || !errors.Is(err, ErrUnknownKey) {
		t.Errorf("changed %d: %v", changed, err)
	}
	if _, _, err := foreign.Read(ctx, "alice", "foreign", 0); err != nil || foreign.Delete(ctx, "alice", "foreign") != nil {
		t.Errorf("the one that it could not read: %v", err)
	}
	for _, caller := range callers {
		records, end, err := after.Read(ctx, caller, "c", 0)
		if summaries := must(after.List(ctx, caller)); err != nil || end != count || string(summaries[0]) != caller {
			t.Fatalf("without the old key: %d records, %q, %v", end, summaries, err)
		}
		for i, record := range records {
			if string(record) != fmt.Sprint(i) {
				t.Fatalf("record %d is %q", i, record)
			}
		}
	}
	if changed, err := s.RekeyConversations(ctx, asKeys(newKey, oldKey)...); changed != 0 || err != nil {
		t.Errorf("a second run changed %d: %v", changed, err)
	}
}
