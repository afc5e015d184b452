//go:build interop && unix

package redisstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/redistest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// connect returns a Store with a client of its own, as another replica would have.
func connect(t *testing.T, server *redistest.Server, opts Options) *Store {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ContextTimeoutEnabled: true})
	t.Cleanup(func() { client.Close() })
	if opts.Timeout == 0 {
		opts.Timeout = 30 * time.Second // A busy machine is no outage.
	}
	return must(New(client, &opts))
}

func put(t *testing.T, tokens *TokenStore, key, value string, ttl time.Duration) {
	t.Helper()
	if ok, err := tokens.Swap(t.Context(), &oauth.Change{Key: key, New: []byte(value), TTL: ttl}); !ok {
		t.Fatalf("storing %s: %v", key, err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func TestTokenContract(t *testing.T) {
	server := redistest.Start(t)
	keys := asKeys(oldKey, newKey)
	mcptest.TestTokenStore(t, func() oauth.Store {
		slices.Reverse(keys) // The replicas are in the middle of a key change.
		return must(connect(t, server, Options{}).Tokens(keys...))
	})
}

func TestApprovalContract(t *testing.T) {
	server := redistest.Start(t)
	mcptest.TestApprovalStore(t, func() mcpruntime.ApprovalStore { return connect(t, server, Options{}).Approvals() })
}

func TestANarrowApprovalIsNotWhereTheFirstReleaseLooks(t *testing.T) {
	s, grant := connect(t, redistest.Start(t), Options{}), goldenGrant()
	grant.Extent = "folder"
	if err := s.Approvals().Save(t.Context(), grant); err != nil {
		t.Fatal(err)
	}
	if keys := s.client.Keys(t.Context(), "*").Val(); len(keys) != 1 || !strings.HasPrefix(keys[0], "mcpmoor:narrow-approvals:") {
		t.Errorf("keys: %q", keys)
	}
}

func TestCache(t *testing.T) {
	server, ctx := redistest.Start(t), t.Context()
	s := connect(t, server, Options{CacheMaxAge: time.Hour})
	a, b := s.Cache(), connect(t, server, Options{}).Cache()
	for key, value := range map[string][]byte{"": {}, "a b\x00\xff*": []byte("\x00\xff\n"), "large": make([]byte, 2<<20)} {
		if _, err := b.Get(ctx, key); !errors.Is(err, cache.ErrMiss) {
			t.Errorf("%q at first: %v", key, err)
		}
		if err := errors.Join(a.Put(ctx, key, []byte("replaced")), a.Put(ctx, key, value)); err != nil {
			t.Fatal(err)
		}
		if got, err := b.Get(ctx, key); err != nil || !bytes.Equal(got, value) {
			t.Errorf("%q: %.20q, %v", key, got, err)
		}
		if _, err := connect(t, server, Options{Prefix: "other:"}).Cache().Get(ctx, key); !errors.Is(err, cache.ErrMiss) {
			t.Errorf("%q under another prefix: %v", key, err)
		}
		if ttl := s.client.TTL(ctx, s.hashedKey("cache", key)).Val(); ttl < 50*time.Minute || ttl > time.Hour {
			t.Errorf("%q expires in %v", key, ttl)
		}
		if err := errors.Join(b.Delete(ctx, key), b.Delete(ctx, key)); err != nil {
			t.Error(err)
		}
		if _, err := a.Get(ctx, key); !errors.Is(err, cache.ErrMiss) {
			t.Errorf("%q after Delete: %v", key, err)
		}
	}
}

func TestDefaultCacheBounds(t *testing.T) {
	s, ctx := connect(t, redistest.Start(t, "--appendonly", "no"), Options{}), t.Context()
	large := make([]byte, 16<<20+1)
	if past, at := s.Cache().Put(ctx, "k", large), s.Cache().Put(ctx, "k", large[1:]); !errors.Is(past, cache.ErrTooLarge) || at != nil {
		t.Errorf("past 16 MiB: %v; at it: %v", past, at)
	}
	if ttl := s.client.TTL(ctx, s.hashedKey("cache", "k")).Val(); ttl.Round(time.Hour) != 7*24*time.Hour {
		t.Errorf("it expires in %v", ttl)
	}
}

// The names of the keys are as much a stored format as their values.
func TestGoldenDatabase(t *testing.T) {
	s, ctx, grant := connect(t, redistest.Start(t), Options{}), t.Context(), goldenGrant()
	const alice = "2bd806c97f0e00af1a1fc3328fa763a9269723c8db8fac4f93af71db186d6e90"
	s.client.Set(ctx, "mcpmoor:login:abc", golden("login-v1.bin"), 0)
	s.client.Set(ctx, "mcpmoor:cache:"+alice, golden("cache-v1.txt"), 0)
	s.client.HSet(ctx, "mcpmoor:approvals:"+alice, grant.ID, golden("approval-v1.txt"))
	login := must(must(s.Tokens([]byte(oldKey))).Load(ctx, "abc"))
	if entry := must(s.Cache().Get(ctx, "alice")); string(login) != goldenLogin || string(entry) != "tools\n" || !must(s.Approvals().Has(ctx, "alice", grant.ID)) {
		t.Errorf("login %q, cache entry %q", login, entry)
	}
}

func TestNewerValuesStayIntact(t *testing.T) {
	s, ctx, grant := connect(t, redistest.Start(t), Options{}), t.Context(), goldenGrant()
	tokens, approvals := must(s.Tokens([]byte(oldKey))), s.Approvals()
	entry, hash := s.hashedKey("cache", "k"), s.hashedKey("approvals", grant.Tenant)
	for stored, kind := range headerCases() {
		s.client.MSet(ctx, entry, stored, tokens.key("k"), stored)
		s.client.HSet(ctx, hash, grant.ID, stored)
		_, get := s.Cache().Get(ctx, "k")
		approved, has := approvals.Has(ctx, grant.Tenant, grant.ID)
		_, list := approvals.List(ctx, grant.Tenant)
		_, load := tokens.Load(ctx, "k")
		_, swap := tokens.Swap(ctx, &oauth.Change{Key: "k", New: []byte("v")})
		_, rekey := tokens.Rekey(ctx)
		newer := errors.Is(kind, ErrNewerFormat)
		for i, err := range []error{
			get, has, list, load, swap, rekey, s.Cache().Put(ctx, "k", nil), s.Cache().Delete(ctx, "k"),
			approvals.Save(ctx, grant), approvals.Delete(ctx, grant.Tenant, grant.ID),
		} {
			if errors.Is(err, ErrNewerFormat) != newer {
				t.Errorf("%q, operation %d: %v", stored, i, err)
			}
		}
		if approved || load == nil || s.client.Get(ctx, tokens.key("k")).Val() != stored {
			t.Errorf("%q: approved %t, Load %v, or the login was changed", stored, approved, load)
		}
		if newer && (s.client.Get(ctx, entry).Val() != stored || s.client.HGet(ctx, hash, grant.ID).Val() != stored) {
			t.Errorf("%q was changed", stored)
		}
	}
}

func TestLoginsAreEncryptedAndBoundToTheirKey(t *testing.T) {
	s, ctx := connect(t, redistest.Start(t), Options{}), t.Context()
	tokens := must(s.Tokens([]byte(oldKey)))
	put(t, tokens, "alice", goldenLogin, 0)
	stored := must(s.client.Get(ctx, tokens.key("alice")).Result())
	if strings.Contains(stored, "secret") {
		t.Errorf("Redis holds %q", stored)
	}
	s.client.Set(ctx, tokens.key("bob"), stored, 0)
	if value, err := tokens.Load(ctx, "bob"); value != nil || !errors.Is(err, errDamaged) {
		t.Errorf("a copied login: %q, %v", value, err)
	}
	if ok, err := must(s.Tokens([]byte(newKey))).Swap(ctx, &oauth.Change{Key: "alice", New: []byte("v")}); ok || !errors.Is(err, ErrUnknownKey) {
		t.Errorf("a replica with the wrong key: %t, %v", ok, err)
	}
	if got := must(tokens.Load(ctx, "alice")); string(got) != goldenLogin {
		t.Errorf("the login is now %q", got)
	}
}

func TestRekey(t *testing.T) {
	t.Run("single", func(t *testing.T) {
		checkRekey(t, connect(t, redistest.Start(t, "--appendfsync", "no"), Options{Prefix: `a[*]\:`}))
	})
	t.Run("cluster", func(t *testing.T) {
		client := clusterClient(t, startCluster(t))
		checkRekey(t, must(New(client, &Options{Timeout: 30 * time.Second})))
	})
}

// startCluster returns the masters of a cluster of two shards.
func startCluster(t *testing.T) (shards []*redistest.Server) {
	ctx := t.Context()
	var nodes []*redis.Client
	var meet []any
	for i := range 2 {
		bus := redistest.FreePort(t)
		server := redistest.Start(t, "--appendfsync", "no", "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "600000")
		node := connect(t, server, Options{}).client.(*redis.Client)
		must(node.ClusterAddSlotsRange(ctx, i*8192, i*8192+8191).Result())
		shards, nodes = append(shards, server), append(nodes, node)
		meet = []any{"cluster", "meet", "127.0.0.1", strings.TrimPrefix(server.Addr, "127.0.0.1:"), bus}
	}
	must(nodes[0].Do(ctx, meet...).Result())
	for _, node := range nodes {
		eventually(t, "the cluster", func() bool {
			info := node.ClusterInfo(ctx).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
		})
	}
	return shards
}

func clusterClient(t *testing.T, shards []*redistest.Server) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{shards[0].Addr, shards[1].Addr}, ContextTimeoutEnabled: true})
	t.Cleanup(func() { client.Close() })
	return client
}

func TestStalledShardFailsOnlyItsOwnKeys(t *testing.T) {
	shards, ctx := startCluster(t), t.Context()
	client := clusterClient(t, shards)
	open := func(client *redis.ClusterClient) *TokenStore {
		return must(must(New(client, &Options{Timeout: 3 * time.Second})).Tokens([]byte(oldKey)))
	}
	tokens := open(client)
	keyOn := map[string]string{}
	for i := 0; len(keyOn) < len(shards); i++ {
		key := strconv.Itoa(i)
		put(t, tokens, key, "v", 0)
		keyOn[must(client.MasterForKey(ctx, tokens.key(key))).Options().Addr] = key
	}
	stalled, healthy := keyOn[shards[0].Addr], keyOn[shards[1].Addr]
	thaw := shards[0].Freeze()
	for range 200 {
		if _, err := tokens.Load(ctx, stalled); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("the stalled shard: %v", err)
		}
		if value, err := tokens.Load(ctx, healthy); string(value) != "v" {
			t.Fatalf("the healthy shard: %v", err)
		}
	}
	// A replica that starts now may first ask the stalled node where the shards are.
	late := open(clusterClient(t, shards))
	eventually(t, "a new replica", func() bool { value, _ := late.Load(ctx, healthy); return string(value) == "v" })
	thaw()
	eventually(t, "the shard to be back", func() bool { value, _ := tokens.Load(ctx, stalled); return string(value) == "v" })
}

func checkRekey(t *testing.T, s *Store) {
	const logins = 600 // more than one page of a scan
	ctx := t.Context()
	before, during, after := must(s.Tokens(asKeys(oldKey)...)), must(s.Tokens(asKeys(newKey, oldKey)...)), must(s.Tokens(asKeys(newKey)...))
	for i := range logins {
		put(t, before, strconv.Itoa(i), "old", time.Duration(i%2)*time.Hour)
	}
	put(t, must(s.Tokens([]byte(oldKey[:16]+newKey[:16]))), "foreign", "v", 0)

	var refreshes sync.WaitGroup
	refreshes.Go(func() {
		for i := 0; i < logins; i += 2 {
			if ok, err := during.Swap(ctx, &oauth.Change{Key: strconv.Itoa(i), Old: []byte("old"), New: []byte("new")}); !ok {
				t.Errorf("a refresh beside Rekey failed: %v", err)
			}
		}
	})
	changed, err := during.Rekey(ctx)
	refreshes.Wait()
	if changed < logins/2 || !errors.Is(err, ErrUnknownKey) {
		t.Errorf("Rekey: %d, %v", changed, err)
	}
	for i := range logins {
		key := strconv.Itoa(i)
		value, err := after.Load(ctx, key)
		expires := s.client.TTL(ctx, after.key(key)).Val() > 0
		if string(value) != []string{"new", "old"}[i%2] || expires != (i%2 == 1) {
			t.Fatalf("login %d without the old key: %q, %v, expires: %t", i, value, err, expires)
		}
	}
	s.client.Del(ctx, after.key("foreign"))
	if changed, err := during.Rekey(ctx); changed != 0 || err != nil {
		t.Errorf("a second Rekey: %d, %v", changed, err)
	}
}

// sendTwice does what go-redis does when it loses an answer.
type sendTwice struct{}

func (sendTwice) DialHook(next redis.DialHook) redis.DialHook { return next }
func (sendTwice) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (sendTwice) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "eval" {
			_ = next(ctx, cmd)
		}
		return next(ctx, cmd)
	}
}

func TestSwapSurvivesARetry(t *testing.T) {
	s := connect(t, redistest.Start(t), Options{})
	s.client.AddHook(sendTwice{})
	put(t, must(s.Tokens([]byte(oldKey))), "k", "v", 0)
}

func TestOutages(t *testing.T) {
	for name, outage := range map[string]func(*redistest.Server) (end func()){
		"crash": func(s *redistest.Server) func() { s.Kill(); return s.Restart },
		"stall": (*redistest.Server).Freeze,
	} {
		t.Run(name, func(t *testing.T) {
			server, ctx := redistest.Start(t), t.Context()
			put(t, must(connect(t, server, Options{}).Tokens([]byte(oldKey))), "k", "v", 0)
			s := connect(t, server, Options{Timeout: 300 * time.Millisecond})
			tokens := must(s.Tokens([]byte(oldKey)))
			readable := func() bool { value, _ := tokens.Load(ctx, "k"); return string(value) == "v" }
			eventually(t, "a connection", readable)

			end := outage(server)
			// Waiting for each of these would take five minutes.
			patience, cancel := context.WithTimeout(ctx, 2*time.Minute)
			defer cancel()
			for i := range 500 {
				_, load := tokens.Load(patience, "k")
				_, get := s.Cache().Get(patience, fmt.Sprint(i))
				if !errors.Is(load, ErrUnavailable) || !errors.Is(get, cache.ErrMiss) {
					t.Fatalf("Load: %v; Get: %v", load, get)
				}
			}
			end()
			eventually(t, "the login to be back", readable)
		})
	}
}
