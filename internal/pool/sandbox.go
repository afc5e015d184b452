package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
)

// maxRefusals bounds what a server can make us keep and report by trying addresses.
const maxRefusals = 32

// Refusal is a connection that a server's sandbox refused. mcpruntime.RefusedConnection documents the fields.
type Refusal struct{ Address, Advice string }

func (r Refusal) String() string {
	return "the sandbox refused a connection to " + r.Address + ": " + r.Advice
}

// refusalList holds a connection's refusals, one for each address.
type refusalList struct {
	mu   sync.Mutex
	list []Refusal
}

// add reports whether the refusal is new, and had room.
func (l *refusalList) add(r Refusal) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.list) == maxRefusals || slices.ContainsFunc(l.list, func(seen Refusal) bool { return seen.Address == r.Address }) {
		return false
	}
	l.list = append(l.list, r)
	return true
}

func (l *refusalList) all() []Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.list)
}

// reportRefusal tells those who may see the server's logs.
func reportRefusal(c *conn, r Refusal) {
	mask := c.explainer.secrets.Text
	if r = (Refusal{mask(r.Address), mask(r.Advice)}); !c.refusals.add(r) {
		return
	}
	for h := range c.users.all {
		if c.mayShowLogsTo(h.tenant) {
			h.subscriber.Refused(r)
		}
	}
}

// withSandboxAdvice adds what to try to the failure of a confined process that had started.
func withSandboxAdvice(c *conn, err error) error {
	if !errors.As(err, new(*client.ExitError)) && !errors.As(err, new(*client.StderrError)) && !errors.Is(err, errkind.ErrTimeout) {
		return err
	}
	lines := []string{"it ran in a sandbox: name what it must read or write in sandbox.filesystem.allowRead or sandbox.filesystem.allowWrite, " +
		"and the hosts that it must reach in sandbox.network.allowedDomains; if it has sandbox.limits, raise them"}
	if !c.key.global { // Every tenant sees this error.
		for _, r := range c.refusals.all() {
			lines = append(lines, r.String())
		}
	}
	return fmt.Errorf("%w\n%s", err, strings.Join(lines, "\n"))
}
