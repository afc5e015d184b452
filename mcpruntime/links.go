package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// visitLinks shows the person the links that a server requires before it will
// run a request. Then it waits for the server's word that they are done, or for
// pause, since that word is optional.
func (f *flight) visitLinks(refusal error, visited map[string]bool, pause time.Duration) error {
	rpc, _ := errors.AsType[*jsonrpc.Error](refusal)
	done := make(chan struct{}, 1)
	var links []json.RawMessage
	var ids []string
	for params := range rawjson.Elements(rawjson.Get(rpc.Data, "elicitations")) {
		if req, err := elicitation.Parse(params); err != nil || req.Kind != elicitation.KindURL || len(links) == maxInputRequests {
			return refusal
		}
		links, ids = append(links, params), append(ids, stringAt(params, "elicitationId"))
	}
	if len(links) == 0 {
		return refusal
	}
	f.conn.mu.Lock()
	f.linkVisited, f.linkIDs = done, ids
	f.conn.mu.Unlock()

	ctx, stop := f.whileConnected()
	defer stop()
	for _, params := range links {
		link := stringAt(params, "url")
		if visited[link] {
			continue
		}
		_, outcome, err := f.asker().resolve(ctx, methodElicit, params)
		switch {
		case ctx.Err() != nil: // If only the connection has ended, the next sending says so.
			return f.ctx.Err()
		case err != nil:
			return refusal
		case outcome.Action != elicitation.Accept:
			return &client.Error{Kind: client.KindRPC, Sent: false, Err: linkRefused(outcome, f.conn.secret.mask(rpc.Message))}
		}
		visited[link] = true
	}

	f.clock.pause()
	defer f.clock.resume()
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	case <-ctx.Done():
	}
	return f.ctx.Err()
}

// linkCompleted wakes the request that was waiting for no other link than this.
func (c *conn) linkCompleted(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f := range c.askers.flights {
		if i := slices.Index(f.linkIDs, id); i >= 0 {
			if f.linkIDs = slices.Delete(f.linkIDs, i, i+1); len(f.linkIDs) == 0 {
				signal(f.linkVisited)
			}
		}
	}
}

func linkRefused(outcome elicitation.Outcome, message string) error {
	denial := DeniedDeclined
	switch {
	case outcome.By == elicitation.ByPolicy:
		denial = DeniedByPolicy
	case outcome.Action == elicitation.Cancel:
		denial = DeniedCancelled
	case outcome.By == elicitation.ByReviewer && errors.Is(outcome.Err, context.DeadlineExceeded):
		denial = DeniedReviewTimeout
	case outcome.Err != nil:
		denial = DeniedReviewFailed
	case outcome.By == elicitation.ByReviewer:
		denial = DeniedByReviewer
	case outcome.By == elicitation.ByNobody:
		denial = DeniedNobodyToAsk
	}
	return &DeniedError{Denial: denial, Reason: "the server needs the user to visit a link first: " + termtext.Clip(message, 1<<10)}
}
