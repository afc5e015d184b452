package pool

import (
	"io"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
)

// Package mcpruntime tests the pool against servers. These are its pure decisions.

func TestReconnectDelay(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for launches, want := range map[bool][]time.Duration{
		true:  {0, 200 * ms, s, 2 * s, 4 * s, 8 * s, 16 * s, 300 * s, 300 * s},
		false: {0, 0, 0, 200 * ms, s, 2 * s, 4 * s, 8 * s, 16 * s, 30 * s, 30 * s},
	} {
		for i, delay := range want {
			if got := reconnectDelay(i+1, launches); got != delay {
				t.Errorf("after %d failures (launches: %t): %v, want %v", i+1, launches, got, delay)
			}
		}
	}
}

func TestOnlyWhatDidNotRunOrChangesNothingIsSentAgain(t *testing.T) {
	of := func(kind client.Kind) error { return &client.Error{Kind: kind, Err: io.EOF} }
	mismatch := &client.Error{Kind: client.KindRPC, Err: &jsonrpc.Error{Code: mcp.CodeHeaderMismatch}}
	for name, c := range map[string]struct {
		failedSend
		want bool
	}{
		"expired session":          {failedSend{err: of(client.KindExpired), acts: true}, true},
		"expired in a later round": {failedSend{err: of(client.KindExpired), acts: true, reached: true}, false},
		"never left a dead client": {failedSend{err: of(client.KindUnreachable), acts: true, clientDied: true}, true},
		"a read that broke":        {failedSend{err: of(client.KindBroken), clientDied: true}, true},
		"a call that broke":        {failedSend{err: of(client.KindBroken), acts: true, clientDied: true}, false},
		"stale headers":            {failedSend{err: mismatch, acts: true, modernHTTP: true}, true},
		"that code, but not HTTP":  {failedSend{err: mismatch, acts: true}, false},
		"the server's own error":   {failedSend{err: of(client.KindRPC)}, false},
	} {
		if got := c.safeToResend(); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}

func TestWhoGetsAQuestionThatNamesNoRequest(t *testing.T) {
	root, child, stranger := Owner{1, 1}, Owner{2, 1}, Owner{3, 3}
	for name, c := range map[string]struct {
		senders  []Owner
		onlyRoot uint64
		want     Owner
	}{
		"no sender, one user":       {nil, 1, root},
		"no sender, several users":  {nil, 0, Owner{}},
		"one sender":                {[]Owner{child, child}, 0, child},
		"one sender, who has left":  {[]Owner{stranger}, 1, stranger},
		"one family":                {[]Owner{child, root}, 0, root},
		"two families, one is left": {[]Owner{stranger, root}, 1, Owner{}},
	} {
		var s senders
		for _, from := range c.senders {
			s.add(from)
		}
		if got := s.recipient(c.onlyRoot); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
