//go:build unix && !linux

package proc

import (
	"os"
	"slices"
	"syscall"
)

const ioctlUnread = 0x4004667f // FIONREAD

func setDeathSignal(*syscall.SysProcAttr, syscall.Signal) {}

// A memberSet without /proc cannot list processes. It takes the tree to be alive
// for as long as something holds the child's output open.
type memberSet struct{ outputs []*os.File }

func newMemberSet(_ int, outputs []*os.File) *memberSet { return &memberSet{outputs} }

func (m *memberSet) update(_, _ int) bool { return slices.ContainsFunc(m.outputs, hasWriter) }

func (m *memberSet) knownAlive() bool { return false }

func (m *memberSet) addDescendants() {}

func (m *memberSet) signalStrays(int, syscall.Signal) {}
