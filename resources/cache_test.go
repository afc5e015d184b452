package resources

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	result, now := json.RawMessage(`{"ttlMs":1000}`), time.Now()
	c := newCache(2 * (len(result) + 1 + entryOverhead))
	key := func(params string) cacheKey { return cacheKey{params: params} }
	for _, params := range []string{"a", "a", "b"} {
		c.put(key(params), result, now)
	}
	c.get(key("a"), now)
	c.put(key("c"), result, now)
	c.put(key("d"), json.RawMessage(`{"ttlMs":1000,"pad":"`+strings.Repeat("x", 1000)+`"}`), now)
	for params, want := range map[string]bool{"a": true, "b": false, "c": true, "d": false} {
		if _, got := c.get(key(params), now); got != want {
			t.Errorf("%s is cached: %v", params, got)
		}
	}
	if c.bytes != c.limit {
		t.Errorf("the cache counts %d bytes, want %d", c.bytes, c.limit)
	}
}

func TestCacheHolds16MiBUntilTheTimeIsUp(t *testing.T) {
	const result = `{"ttlMs":1000}`
	for size, kept := range map[int]bool{16 << 20: true, 16<<20 + 1: false} {
		c, now := newCache((*Options)(nil).withDefaults().CacheBytes), time.Now()
		c.put(cacheKey{}, json.RawMessage(result+strings.Repeat(" ", size-len(result)-entryOverhead)), now)
		_, before := c.get(cacheKey{}, now.Add(time.Second-1))
		if _, after := c.get(cacheKey{}, now.Add(time.Second)); before != kept || after {
			t.Errorf("%d bytes are cached: %v, and after their time: %v", size, before, after)
		}
	}
}

func TestTimeToLive(t *testing.T) {
	for result, want := range map[string]time.Duration{
		`{}`: 0, `{"ttlMs":0}`: 0, `{"ttlMs":-5}`: 0, `{"ttlMs":"5"}`: 0, `{"ttlMs":null}`: 0,
		`{"ttlMs":1500}`: 1500 * time.Millisecond, `{"ttlMs":1e30}`: maxTTL,
		`{"ttlMs":86400000}`: 24 * time.Hour, `{"ttlMs":86400001}`: 24 * time.Hour,
	} {
		if got := timeToLive(json.RawMessage(result)); got != want {
			t.Errorf("%s lasts %v, want %v", result, got, want)
		}
	}
}

func FuzzResults(f *testing.F) {
	f.Add(`{"ttlMs":5,"resources":[{"uri":"a","size":"x","_meta":{"a":1}},7],"prompts":[{"name":"p","arguments":[null]}]}`)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"image"}]}],"values":["a",1],"total":-3}`)
	f.Fuzz(func(t *testing.T, text string) {
		result := json.RawMessage(text)
		if !json.Valid(result) {
			return
		}
		c := &Client{opts: Options{MaxItems: 3}}
		prompts, listed := &walk[Prompt]{kind: promptKind(), client: c}, &walk[Resource]{kind: resourceKind(), client: c}
		prompts.take(result)
		listed.take(result)
		if shown, err := render("resources", &listed.Listing); err != nil || !json.Valid(shown) || len(listed.Items) > 3 {
			t.Errorf("%d items render as %s, %v", len(listed.Items), shown, err)
		}
		for _, message := range decodePrompt(result).Messages {
			if message.Content == nil {
				t.Error("a message has no content")
			}
		}
		if ttl, completion := timeToLive(result), decodeCompletion(result); ttl < 0 || ttl > maxTTL || completion.Total < 0 {
			t.Errorf("ttl %v, total %d", ttl, completion.Total)
		}
	})
}
