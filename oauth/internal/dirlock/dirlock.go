// Package dirlock lets the processes that share a directory take turns, and see
// what the others have changed and whether they still live.
package dirlock

import (
	"context"

	"github.com/mcpmoor/mcpmoor/internal/dirlock"
)

// Lock creates dir, for its owner only, and waits for its lock.
func Lock(ctx context.Context, dir string) (unlock func(), err error) { return dirlock.Lock(ctx, dir) }
