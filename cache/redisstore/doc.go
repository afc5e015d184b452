// Package redisstore keeps in Redis what the replicas of a service share: tool
// lists, logins, lasting approvals, paused calls and served conversations.
//
// A [Store] wraps a go-redis client, and gives a store for each. Logins, paused
// calls and conversations are encrypted with the host's keys. Tool lists and
// approvals are not, and whoever can write to Redis can change them.
//
// When Redis cannot be reached, one operation waits for [Options.Timeout] and
// the next ones fail at once, until a probe gets through. The cache then misses,
// approvals are asked for, and a token is not refreshed until its lock can be taken.
// In a cluster that holds for each shard apart.
//
// Every value starts with its format version. One of a newer version is refused,
// and is never replaced or deleted. Each write touches one slot of a cluster. It
// needs Redis 6 or later, with scripting.
package redisstore
