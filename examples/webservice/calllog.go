package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// keepCalls outlasts a paused call, so that the page can say that one has expired.
const keepCalls = 48 * time.Hour

// recordVersion lets a replica refuse what a newer one wrote, and so leave it intact.
const recordVersion = 1

// A callRecord is one call on a user's page. Once the call has paused, the
// runtime keeps its questions and its outcome, and the record says where.
type callRecord struct {
	Version                  int
	ID                       string
	Number                   int
	Server, Title, Arguments string
	Started                  time.Time

	// Pause is the latest id under which it is known to have paused.
	Pause string
	// A replica that runs the call keeps moving BusyUntil on. BusyWith is the id
	// that it resumes, or empty for the first run.
	BusyWith  string
	BusyUntil time.Time
	// Problem says why the last resumption left it paused.
	Problem string
	// Live holds an older server's questions, which cannot pause.
	Live    []liveQuestion
	Outcome *outcome
	Removed bool
}

func (r *callRecord) busyWith(pauseID string) bool {
	return r.BusyWith == pauseID && time.Now().Before(r.BusyUntil)
}

// A callLog is one user's calls, where every replica finds them. An agent has its
// messages in a database for this. Here a second pause.Store stands in for that,
// since it keeps any bytes, encrypted, with expiry and compare-and-swap.
type callLog struct {
	store  pause.Store
	tenant string
}

func (l callLog) add(ctx context.Context, r *callRecord) error {
	entry, err := l.entry(r, 1)
	if err != nil {
		return err
	}
	return l.store.Create(ctx, entry, math.MaxInt32)
}

func (l callLog) get(ctx context.Context, id string) (r *callRecord, revision int64, err error) {
	entry, err := l.store.Get(ctx, l.tenant, id)
	if err != nil {
		return nil, 0, err
	}
	r, err = decodeRecord(entry.Data)
	return r, entry.Revision, err
}

// list returns the newest first.
func (l callLog) list(ctx context.Context) ([]*callRecord, error) {
	entries, err := l.store.List(ctx, l.tenant)
	if err != nil {
		return nil, err
	}
	records := make([]*callRecord, len(entries))
	for i, entry := range entries {
		if records[i], err = decodeRecord(entry.Data); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(records, func(a, b *callRecord) int { return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.ID, b.ID)) })
	return records, nil
}

// update returns the record as it was stored. It may call change more than once.
func (l callLog) update(ctx context.Context, id string, change func(*callRecord)) (*callRecord, error) {
	for ctx.Err() == nil {
		r, revision, err := l.get(ctx, id)
		if err != nil {
			return nil, err
		}
		change(r)
		entry, err := l.entry(r, revision+1)
		if err != nil {
			return nil, err
		}
		if done, err := l.store.Swap(ctx, entry); done || err != nil {
			return r, err
		}
	}
	return nil, ctx.Err()
}

func (l callLog) entry(r *callRecord, revision int64) (*pause.Entry, error) {
	r.Version = recordVersion
	data, err := json.Marshal(r)
	return &pause.Entry{Tenant: l.tenant, ID: r.ID, Revision: revision, Data: data, Ended: r.Removed, Expires: time.Now().Add(keepCalls)}, err
}

func decodeRecord(data []byte) (*callRecord, error) {
	r := &callRecord{}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("reading a call's record: %w", err)
	}
	if r.Version != recordVersion {
		return nil, fmt.Errorf("a call's record has version %d, and this replica reads %d", r.Version, recordVersion)
	}
	return r, nil
}
