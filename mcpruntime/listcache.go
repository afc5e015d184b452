package mcpruntime

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// cacheFormat is part of the key, so an entry of another format is a miss.
const cacheFormat = "tools/1"

// cacheHeader is the first line of a cache entry. The rest is the JSON array of
// the tools, as the server sent them.
type cacheHeader struct {
	Info     client.Info `json:"info"`
	Problems []string    `json:"problems,omitempty"`
}

type cached struct {
	info    client.Info
	list    *toolList
	account string
}

func (c *conn) cacheable() bool { return c.m.opts.Cache != nil && !c.spec.Load().opaque() }

func (c *conn) cacheKey(account string) string {
	var d digester
	d.add(cacheFormat, c.key.tenant, account, string(c.key.identity[:]), c.m.opts.ClientName)
	return d.sum().String()
}

// readCache returns nil for a miss, whatever its cause.
func (c *conn) readCache(ctx context.Context) *cached {
	account := c.account(ctx)
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	data, err := fromHost(c.logger, "the cache", func() ([]byte, error) { return c.m.opts.Cache.Get(ctx, c.cacheKey(account)) })
	if err != nil && !errors.Is(err, cache.ErrMiss) {
		c.logger.Warn("the cache cannot be read", "error", err)
	}

	line, tools, _ := bytes.Cut(data, []byte("\n"))
	var header cacheHeader
	if err != nil || json.Unmarshal(line, &header) != nil || header.Info.ProtocolVersion == "" || !json.Valid(tools) || !rawjson.IsArray(tools) {
		c.m.counters.cacheMisses.Add(1)
		return nil
	}
	c.m.counters.cacheHits.Add(1)
	b := c.newListBuilder(header.Info)
	b.list.problems = header.Problems
	b.addPage(rawjson.NewReader(tools))
	return &cached{info: header.Info, list: b.finish(c.m.serial.Add(1)), account: account}
}

// yieldToCacheReads briefly holds back a launch whose tools are known, since
// starting processes take the CPU from the reads that a catalog is waiting for.
func (m *Manager) yieldToCacheReads(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	_ = m.cacheReads.wait(ctx)
}

// writeCache stores the current list. It outlasts Close, so that a short run
// leaves a warm cache.
func (c *conn) writeCache() {
	if !c.cacheable() {
		return
	}
	c.cacheMu.Lock()
	defer c.cacheMu.Unlock()
	st := c.state()
	if st.list == nil || st.list.partial || st.state == StateAuthenticationRequired {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	// A list must not be filed under another login than its own, least of all
	// under "none" because the token store was down.
	if c.auth != nil {
		if account, err := c.readAccount(ctx); err != nil || account != st.account {
			return
		}
	}

	began := time.Now()
	data, err := json.Marshal(cacheHeader{Info: st.info, Problems: st.list.problems})
	if err == nil {
		data = append(data, "\n["...)
		for i, def := range st.list.tools {
			if i > 0 {
				data = append(data, ',')
			}
			data = append(data, def.raw...)
		}
		err = callHost(c.logger, "the cache", func() error {
			return c.m.opts.Cache.Put(ctx, c.cacheKey(st.account), append(data, ']'))
		})
	}
	if err != nil {
		c.logger.Warn("the cache cannot be written", "error", err)
	}
	c.m.events.push(Event{Kind: EventCacheWrite, Tenant: c.key.tenant, Server: c.spec.Load().Name, Duration: time.Since(began), Err: err}, 0)
}
