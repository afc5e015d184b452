// Package pause has the stores for paused calls: the [Store] interface, one in
// memory and one in a directory. Package redisstore has one for Redis.
//
// Give a Store to mcpruntime.SessionOptions.Pauses. Every process that shares
// it can then resume a call that another one paused.
package pause
