package redisstore_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/cache/redisstore"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// Nothing here talks to Redis yet, so a replica can start while Redis is down.
func Example() {
	key := make([]byte, 32) // A service reads it from its secret store.
	rand.Read(key)

	client := redis.NewClient(&redis.Options{Addr: "redis.example.com:6379", ContextTimeoutEnabled: true})
	defer client.Close()
	store, err := redisstore.New(client, nil)
	if err != nil {
		log.Fatal(err)
	}
	tokens, err := store.Tokens(key)
	if err != nil {
		log.Fatal(err)
	}
	logins := oauth.NewClient(&oauth.Options{Store: tokens})
	defer logins.Close()
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Cache: store.Cache(), OAuth: logins})
	defer manager.Close()

	session, err := manager.NewSession(context.Background(), &mcpruntime.SessionOptions{
		Tenant:    "user-7",
		Approvals: store.Approvals(),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(session.Tenant())
	// Output: user-7
}

// Served conversations are kept under a new key, and those that have the old one are moved to it.
func ExampleStore_RekeyConversations() {
	var oldKey, newKey []byte // From the service's secret store.
	client := redis.NewClient(&redis.Options{Addr: "redis.example.com:6379", ContextTimeoutEnabled: true})
	defer client.Close()
	store, err := redisstore.New(client, nil)
	if err != nil {
		log.Fatal(err)
	}

	var opts conversation.Options
	if opts.Store, err = store.Conversations(newKey, oldKey); err != nil {
		log.Fatal(err)
	}

	// Once every replica has the new key first:
	changed, err := store.RekeyConversations(context.Background(), newKey, oldKey)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(changed, "conversations no longer need the old key")
}
