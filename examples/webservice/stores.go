package main

import (
	"cmp"
	"encoding/hex"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/cache/redisstore"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// stores holds all that replicas share.
type stores struct {
	cache     cache.Store
	tokens    oauth.Store
	approvals mcpruntime.ApprovalStore
	pauses    pause.Store // the runtime's
	calls     pause.Store // the callLog's
	closers   []func() error
}

func openStores(set settings, log *slog.Logger) (*stores, error) {
	s := &stores{}
	var err error
	if set.redis == "" && set.callsRedis == "" {
		err = s.openLocal()
	} else {
		err = s.openRedis(set, log)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// openLocal keeps nothing beyond the process.
func (s *stores) openLocal() error {
	dir, err := os.MkdirTemp("", "webservice-approvals-")
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return os.RemoveAll(dir) })
	s.cache, s.tokens, s.approvals = cache.NewMemory(nil), oauth.NewMemoryStore(), mcpruntime.NewDirApprovalStore(dir)
	s.pauses, s.calls = pause.NewMemoryStore(), pause.NewMemoryStore()
	return nil
}

func (s *stores) openRedis(set settings, log *slog.Logger) error {
	keys, err := parseKeys(set.keys)
	if err != nil {
		return err
	}
	shared, err := s.dial("-redis", set.redis, redisstore.Options{Logger: log})
	if err != nil {
		return err
	}
	s.cache, s.approvals = shared.Cache(), shared.Approvals()
	if s.tokens, err = shared.Tokens(keys...); err != nil {
		return err
	}
	for prefix, store := range map[string]*pause.Store{"mcpmoor:": &s.pauses, "webservice:": &s.calls} {
		calls, err := s.dial("-calls-redis", cmp.Or(set.callsRedis, set.redis), redisstore.Options{Prefix: prefix, Logger: log})
		if err != nil {
			return err
		}
		if *store, err = calls.Pauses(keys...); err != nil {
			return err
		}
	}
	return nil
}

func (s *stores) dial(flag, address string, opts redisstore.Options) (*redisstore.Store, error) {
	parsed, err := redis.ParseURL(address)
	if err != nil { // Its text may repeat the password.
		return nil, errors.New(flag + " must be a URL such as redis://127.0.0.1:6379")
	}
	parsed.ContextTimeoutEnabled = true
	opts.Timeout = parsed.ReadTimeout // A URL that ends in ?read_timeout=5s allows for a distant Redis.
	client := redis.NewClient(parsed)
	s.closers = append(s.closers, client.Close)
	return redisstore.New(client, &opts)
}

func (s *stores) close() {
	for _, release := range s.closers {
		_ = release() // The process is ending.
	}
}

// parseKeys takes keys in hexadecimal, with commas between them. The first encrypts.
func parseKeys(hexKeys string) (keys [][]byte, err error) {
	for text := range strings.SplitSeq(hexKeys, ",") {
		key, err := hex.DecodeString(text)
		if err != nil || len(key) != 32 {
			return nil, errors.New("with -redis, set WEBSERVICE_KEYS to 64 hexadecimal digits, the same on every replica: openssl rand -hex 32")
		}
		keys = append(keys, key)
	}
	return keys, nil
}
