//go:build long

package codemode_test

import (
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

// The engine stops draining its queue after a million promise reactions.
func TestAScriptMayAwaitMillionsOfTimes(t *testing.T) {
	limited(t, codemode.Limits{ComputeTime: 5 * time.Minute}).want("let n = 0; while (n < 1.1e6) n += await 1; n", "1100000")
}
