package resources

import (
	"container/list"
	"encoding/json"
	"strconv"
	"sync"
	"time"
	"weak"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	maxTTL        = 24 * time.Hour
	entryOverhead = 256 // bytes of bookkeeping, so that tiny results are bounded too
)

// cacheKey confines a result to the Session and the tool that fetched it. No
// result can therefore reach another tenant, and a hit needs no attribution: the
// miss before it recorded the same source, and attribution never shrinks.
type cacheKey struct {
	session        weak.Pointer[mcpruntime.Session] // lets a closed Session be collected
	tool, server   string
	plugin         string
	epoch          uint64
	method, params string
}

type cacheEntry struct {
	key     cacheKey
	result  json.RawMessage
	expires time.Time
}

func (e *cacheEntry) size() int {
	return len(e.result) + len(e.key.server) + len(e.key.params) + entryOverhead
}

// cache holds results until they expire, dropping the least recently used.
type cache struct {
	limit int

	mu      sync.Mutex
	bytes   int
	entries map[cacheKey]*list.Element
	recent  list.List // of *cacheEntry, most recently used first
}

func newCache(limit int) *cache {
	return &cache{limit: limit, entries: map[cacheKey]*list.Element{}}
}

func (c *cache) get(key cacheKey, now time.Time) (json.RawMessage, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		return nil, false
	}
	entry := element.Value.(*cacheEntry)
	if !now.Before(entry.expires) {
		c.removeLocked(element)
		return nil, false
	}
	c.recent.MoveToFront(element)
	return entry.result, true
}

func (c *cache) put(key cacheKey, result json.RawMessage, now time.Time) {
	ttl := timeToLive(result)
	entry := &cacheEntry{key, result, now.Add(ttl)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.entries[key]; old != nil {
		c.removeLocked(old)
	}
	if ttl == 0 || entry.size() > c.limit {
		return
	}
	c.entries[key] = c.recent.PushFront(entry)
	for c.bytes += entry.size(); c.bytes > c.limit; {
		c.removeLocked(c.recent.Back())
	}
}

// dropList forgets every page of the list that key belongs to.
func (c *cache) dropList(key cacheKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other, element := range c.entries {
		if other.session == key.session && other.server == key.server && other.method == key.method {
			c.removeLocked(element)
		}
	}
}

func (c *cache) removeLocked(element *list.Element) {
	entry := c.recent.Remove(element).(*cacheEntry)
	delete(c.entries, entry.key)
	c.bytes -= entry.size()
}

// timeToLive reads a result's ttlMs. Anything but a positive number means zero.
func timeToLive(result json.RawMessage) time.Duration {
	ms, err := strconv.ParseFloat(string(rawjson.Get(result, "ttlMs")), 64)
	if err != nil || !(ms > 0) {
		return 0
	}
	return time.Duration(min(ms, float64(maxTTL.Milliseconds())) * float64(time.Millisecond))
}
