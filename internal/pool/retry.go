package pool

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// This file decides whether, and when, anything is tried again.

const (
	// A call waits out a delay this short; it fails at once during a longer one.
	maxInlineWait = 250 * time.Millisecond
	// A process whose tools came from the cache starts this much later, since it would
	// take the CPU from the other servers' cache reads, which a catalog is waiting for.
	cachedLaunchDelay = 10 * time.Millisecond
	// A connection that lasted this long was not part of a crash loop.
	healthyUptime = 30 * time.Second
	// A process that fails this often in a row is left alone for crashLoopPause.
	crashLoopLimit = 8
	crashLoopPause = 5 * time.Minute
	maxRetryDelay  = 30 * time.Second
	// maxResends bounds how often a request that provably did not run is sent again.
	maxResends = 2
)

// failures counts a server's failures in a row. An answered call or a long uptime
// resets the count.
type failures struct {
	count   int
	retryAt time.Time
}

func (f *failures) add(launches bool, retryAfter time.Duration) {
	f.count++
	f.retryAt = time.Now().Add(max(wait.Jitter(reconnectDelay(f.count, launches)), min(retryAfter, crashLoopPause)))
}

// reconnectDelay is the wait after a number of failures in a row. Dialling is cheap
// beside launching, so it gets more immediate tries and no crash-loop limit.
func reconnectDelay(count int, launches bool) (delay time.Duration) {
	if !launches {
		count -= 2
	}
	switch {
	case count == 2:
		return 200 * time.Millisecond
	case launches && count >= crashLoopLimit:
		return crashLoopPause
	}
	backoff := wait.Backoff{First: time.Second, Max: maxRetryDelay}
	for ; count > 2 && delay < maxRetryDelay; count-- {
		delay = backoff.Next()
	}
	return delay
}

// costsNoAttempt reports whether a failed start is cured elsewhere, by a login
// or a free slot, and must then work at once.
func costsNoAttempt(err error) bool {
	return needsLogin(err) || errors.Is(err, oauth.ErrUnavailable) || errors.Is(err, errNoSlot)
}

// failedSend is what is known of a request that failed.
type failedSend struct {
	err        error
	acts       bool // it may change something
	reached    bool // an earlier round got to the server
	modernHTTP bool
	clientDied bool
}

// staleHeaders reports a request that was rejected before it ran, because our copy
// of the tool is old. From an older server the code means whatever that server
// likes, perhaps after the tool has run.
func (f failedSend) staleHeaders() bool {
	return f.modernHTTP && rpcCode(f.err) == mcp.CodeHeaderMismatch
}

// safeToResend names every case in which a request is sent again. In each the
// server provably did not run it, or it changes nothing.
func (f failedSend) safeToResend() bool {
	_, transient := client.IsTransient(f.err)
	switch kind := kindOf(f.err); {
	case f.reached:
		return false
	case f.staleHeaders(), kind == client.KindExpired:
		return true
	case kind == client.KindUnreachable, kind == client.KindBroken && !f.acts:
		return transient || f.clientDied
	}
	return false
}

// isOutage reports whether a request about a task failed on its way to a server
// that may still be working on it. ended is why the client has ended, or nil.
func isOutage(err, ended error, modern bool) bool {
	failed, ok := errors.AsType[*client.Error](err)
	if !ok || ended != nil && kindOf(ended) != client.KindExpired || needsLogin(err) {
		return false
	}
	switch _, transient := client.IsTransient(err); failed.Kind {
	case client.KindCanceled, client.KindUnreachable:
		return true
	case client.KindHTTP: // A gateway with no backend may say 404.
		return transient || modern && failed.Status == http.StatusNotFound
	default:
		return transient
	}
}

// callWithRetries sends a request that is safe to repeat, and retries transient errors.
func callWithRetries(ctx context.Context, cl *client.Client, req *client.Request) (json.RawMessage, error) {
	const tries = 4
	backoff := wait.Backoff{First: 200 * time.Millisecond, Max: maxRetryDelay}
	for try := 1; ; try++ {
		result, err := cl.Call(ctx, req)
		if err == nil {
			return result, nil
		}
		retryAfter, transient := client.IsTransient(err)
		if try == tries || cl.Err() != nil || !transient && rpcCode(err) != jsonrpc.CodeInternalError {
			return nil, err
		}
		delay := max(retryAfter, wait.Jitter(backoff.Next()))
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < delay || delay > maxRetryDelay || wait.Sleep(ctx, delay) != nil {
			return nil, err
		}
	}
}
