package oauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"
)

// challengeLife is how long a request's challenge waits in the store for a login.
const challengeLife = 24 * time.Hour

// A storedChallenge tells a login in another process what a refused request was
// told. Some servers challenge only a tool call, which no probe can get.
type storedChallenge struct {
	Version     int      `json:"version"`
	MetadataURL string   `json:"resource_metadata,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`
	DPoPOnly    bool     `json:"dpop_only,omitempty"`
}

// A handover keeps in the Store what one process leaves for a login in another: the
// challenge that a request got, and a login that waits for its callback.
type handover struct{ *server }

func (h handover) challengeKey() string { return "challenge-" + digest(h.e.key) }

// saveChallenge keeps c for the next login. Without it that login can still
// follow the well-known paths, so a failure is only logged.
func (h handover) saveChallenge(ctx context.Context, c *challenge) {
	if c.metadataURL == "" && len(c.scopes) == 0 && !c.dpopOnly {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, h.c.timing.store)
	defer cancel()
	data, _ := json.Marshal(storedChallenge{formatVersion, c.metadataURL, c.scopes, c.dpopOnly}) // Strings always marshal.
	old, err := h.c.store.Load(ctx, h.challengeKey())
	if _, unreadable := decode[storedChallenge](old); err == nil && unreadable != nil && !errors.Is(unreadable, errCorrupt) {
		return // A newer program wrote it.
	}
	if err == nil && !bytes.Equal(old, data) {
		_, err = h.c.store.Swap(ctx, &Change{Key: h.challengeKey(), Old: old, New: data, TTL: challengeLife})
	}
	if err != nil {
		h.log.Warn("oauth: the server's challenge could not be saved", "error", err)
	}
}

// savedChallenge returns what saveChallenge kept, or nil.
func (h handover) savedChallenge(ctx context.Context) *challenge {
	data, _ := h.c.store.Load(ctx, h.challengeKey()) // On a failure there is nothing to decode.
	saved, err := decode[storedChallenge](data)
	if err != nil {
		return nil
	}
	return &challenge{metadataURL: saved.MetadataURL, scopes: saved.Scopes, dpopOnly: saved.DPoPOnly}
}

// pendingKey binds a pending login to its tenant and server.
func (h handover) pendingKey(state string) string { return "pending-" + digest(h.e.key, state) }

// savePending keeps a login until its callback comes, or life has passed.
func (h handover) savePending(ctx context.Context, p *pending, life time.Duration) error {
	data, err := json.Marshal(p)
	if err != nil {
		return h.fail(StepStore, err)
	}
	// The state is random, so the key is free.
	if _, err := h.c.store.Swap(ctx, &Change{Key: h.pendingKey(p.State), New: data, TTL: life}); err != nil {
		return h.fail(StepStore, unavailable(err))
	}
	return nil
}

// takePending removes a pending login from the store. Only one caller gets it.
func (h handover) takePending(ctx context.Context, state string) (*pending, error) {
	key := h.pendingKey(state)
	unknown := h.fail(StepAuthorization, errors.New("no such login is waiting: it has expired, was completed, or belongs to another tenant or server"))
	data, err := h.c.store.Load(ctx, key)
	if err != nil {
		return nil, h.fail(StepStore, unavailable(err))
	}
	if data == nil {
		return nil, unknown
	}
	p, err := decode[pending](data)
	if err != nil {
		return nil, h.fail(StepStore, err)
	}
	taken, err := h.c.store.Swap(ctx, &Change{Key: key, Old: data})
	if err != nil {
		return nil, h.fail(StepStore, unavailable(err))
	}
	if !taken || time.Now().After(p.Expires) {
		return nil, unknown
	}
	return p, nil
}
