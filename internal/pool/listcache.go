package pool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// cacheFormat is part of the key, so an entry of another format is a miss.
const cacheFormat = "tools/1"

// storeTimeout bounds a read or write of a store that start-up can do without.
const storeTimeout = 2 * time.Second

// cacheHeader is the first line of a cache entry. The rest is the JSON array of
// the tools, as the server sent them. A server that has never started in time has
// only Info.Hint, and no array.
type cacheHeader struct {
	Info     client.Info `json:"info"`
	Problems []string    `json:"problems,omitempty"`
	Expires  time.Time   `json:"expires,omitzero"`
}

// listCache keeps a connection's tool list in the host's cache, under its login.
type listCache struct {
	conn *conn
	mu   sync.Mutex // orders writes
}

func (lc *listCache) enabled() bool {
	return lc.conn.pool.opts.Cache != nil && lc.conn.spec.Load().Cacheable
}

func (lc *listCache) key(account string) string {
	c := lc.conn
	var b digest.Builder
	b.Add(cacheFormat, c.key.tenant, account, string(c.key.identity[:]), string(c.spec.Load().Roots), c.pool.opts.ClientName)
	return b.Sum().String()
}

// read returns the Info, List and account that were stored, or nil for a miss,
// whatever its cause. The List is nil if only a hint was stored.
func (lc *listCache) read(ctx context.Context) *State {
	c, p := lc.conn, lc.conn.pool
	account := c.credentials.account(ctx)
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	data, err := callback.Value(p.opts.Guard, "the cache", func() ([]byte, error) { return p.opts.Cache.Get(ctx, lc.key(account)) })
	if err != nil && !errors.Is(err, cache.ErrMiss) {
		c.logger.Warn("the cache cannot be read", "error", err)
	}
	line, tools, _ := bytes.Cut(data, []byte("\n"))
	var header cacheHeader
	readable := err == nil && json.Unmarshal(line, &header) == nil
	if !readable || header.Info.ProtocolVersion == "" || !json.Valid(tools) || !rawjson.IsArray(tools) {
		p.counters.cacheMisses.Add(1)
		if readable && len(tools) == 0 {
			return &State{Info: client.Info{Hint: header.Info.Hint}, account: account}
		}
		return nil
	}
	p.counters.cacheHits.Add(1)
	b := newListBuilder(p, header.Info)
	b.list.Problems, b.list.expires = header.Problems, header.Expires
	b.addTools(rawjson.NewReader(tools))
	return &State{Info: header.Info, List: b.finish(), account: account}
}

// write stores the current list and hint. It outlasts Close, so that a short run leaves a
// warm cache.
func (lc *listCache) write() {
	if !lc.enabled() {
		return
	}
	lc.mu.Lock()
	defer lc.mu.Unlock()
	c, opts := lc.conn, &lc.conn.pool.opts
	st := c.state()
	if st.List == nil && st.Info.ProtocolVersion != "" || st.List != nil && st.List.partial || st.Phase == AuthenticationRequired {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	// A list must not be filed under another login than its own, least of all
	// under "none" because the token store was down.
	if account, err := c.credentials.readAccount(ctx); err != nil || account != st.account {
		return
	}
	began := time.Now()
	data, err := encodeCacheEntry(st)
	if err == nil {
		err = opts.Guard.Run("the cache", func() error { return opts.Cache.Put(ctx, lc.key(st.account), data) })
	}
	if err != nil {
		c.logger.Warn("the cache cannot be written", "error", err)
	}
	if opts.CacheWritten != nil {
		opts.CacheWritten(c.key.tenant, c.spec.Load().Name, time.Since(began), err)
	}
}

// forget deletes, in the background, the list of a login that has ended. No key
// leads to it any more, so a failure only leaves it to expire.
func (lc *listCache) forget(account string) {
	if account == "" || !lc.enabled() {
		return
	}
	c, opts := lc.conn, &lc.conn.pool.opts
	c.spawn(func() {
		lc.mu.Lock()
		defer lc.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if err := opts.Guard.Run("the cache", func() error { return opts.Cache.Delete(ctx, lc.key(account)) }); err != nil {
			c.logger.Warn("an old login's tools cannot be deleted from the cache", "error", err)
		}
	})
}

func encodeCacheEntry(st *State) ([]byte, error) {
	if st.List == nil {
		return json.Marshal(cacheHeader{Info: st.Info})
	}
	data, err := json.Marshal(cacheHeader{Info: st.Info, Problems: st.List.Problems, Expires: st.List.expires})
	data = append(data, "\n["...)
	for i, def := range st.List.Tools {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(data, def.Raw...)
	}
	return append(data, ']'), err
}
