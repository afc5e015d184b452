//go:build interop

package sandbox

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// Perl makes these attempts, since the probe cannot: with the race detector it needs more memory than any cap worth testing.
func TestMemoryThatNoProcessMapsIsCapped(t *testing.T) {
	l := newLab(t)
	capped := &policy{MaxMemoryBytes: 32 << 20}
	memfd := fmt.Sprintf(`print syscall(%d, my $name = "file", 0) < 0 ? $! : "made"`, unix.SYS_MEMFD_CREATE)
	l.contains(l.output(capped, nil, "perl", "-e", memfd), "not implemented")
	l.contains(l.output(&policy{}, nil, "perl", "-e", memfd), "made")
	l.contains(l.output(nil, nil, "perl", "-e", memfd), "made")

	// Each segment is detached once it is full. The control removes its own, which would outlast the test.
	const fill = `@ids = map { shmget(0, 1<<20, 0600) } 1..48; shmwrite($_, "", 0, 1<<20) or die $! for @ids; `
	l.contains(l.output(capped, nil, "perl", "-e", fill+"sleep 60"), "more than its 32 MiB")
	l.contains(l.output(nil, nil, "perl", "-e", fill+`shmctl($_, 0, 0) for @ids; print "filled"`), "filled")
}
