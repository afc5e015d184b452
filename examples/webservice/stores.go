package main

import (
	"encoding/hex"
	"errors"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/cache/redisstore"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// stores holds all that outlasts a conversation.
type stores struct {
	cache     cache.Store
	tokens    oauth.Store
	approvals mcpruntime.ApprovalStore // nil without Redis, so "always" is not offered
	close     func()
}

// openStores takes the keys in hexadecimal, with commas between them. The first encrypts.
func openStores(redisURL, hexKeys string, log *slog.Logger) (*stores, error) {
	if redisURL == "" {
		return &stores{cache: cache.NewMemory(nil), tokens: oauth.NewMemoryStore(), close: func() {}}, nil
	}
	var keys [][]byte
	for text := range strings.SplitSeq(hexKeys, ",") {
		key, err := hex.DecodeString(text)
		if err != nil || len(key) != 32 {
			return nil, errors.New("with -redis, set WEBSERVICE_KEYS to 64 hexadecimal digits, the same on every replica: openssl rand -hex 32")
		}
		keys = append(keys, key)
	}
	opts, err := redis.ParseURL(redisURL)
	if err != nil { // Its text may repeat the password.
		return nil, errors.New("-redis must be a URL such as redis://127.0.0.1:6379")
	}
	opts.ContextTimeoutEnabled = true
	client := redis.NewClient(opts)
	// A URL that ends in ?read_timeout=5s allows for a distant Redis.
	store, err := redisstore.New(client, &redisstore.Options{Timeout: opts.ReadTimeout, Logger: log})
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	tokens, err := store.Tokens(keys...)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return &stores{cache: store.Cache(), tokens: tokens, approvals: store.Approvals(), close: func() { client.Close() }}, nil
}
