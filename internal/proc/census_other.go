//go:build unix && !linux

package proc

import (
	"os"
	"slices"
	"syscall"
)

const ioctlUnread = 0x4004667f // FIONREAD

func setDeathSignal(*syscall.SysProcAttr, syscall.Signal) {}

// A census without /proc cannot list processes. It takes the tree to be alive
// for as long as something holds the child's output open.
type census struct{ outputs []*os.File }

func newCensus(_ int, outputs []*os.File) *census { return &census{outputs} }

func (c *census) update(_, _ int) bool { return slices.ContainsFunc(c.outputs, hasWriter) }

func (c *census) knownAlive() bool { return false }

func (c *census) addDescendants() {}

func (c *census) signalStrays(int, syscall.Signal) {}
