package mcptest_test

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func TestDirApprovalStoreKeepsTheContract(t *testing.T) {
	dir := t.TempDir()
	mcptest.TestApprovalStore(t, func() mcpruntime.ApprovalStore { return mcpruntime.NewDirApprovalStore(dir) })
}
