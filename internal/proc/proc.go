// Package proc starts a server as a child process and owns its whole process
// tree: a process group on Unix, a Job Object on Windows.
package proc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// The stages of Stop. Together they stay under four seconds.
const (
	inputGrace = 1500 * time.Millisecond // for the child to exit at the end of its input
	termGrace  = 1500 * time.Millisecond // for the tree to exit on TERM
	killGrace  = 400 * time.Millisecond  // for the kernel to carry out KILL
	drainGrace = 100 * time.Millisecond  // for readers to take the last output
)

// Spec says what to start.
type Spec struct {
	// Command is a path, relative to Dir, or a name to look up on Env's PATH.
	Command string
	// Args follow the command.
	Args []string
	// Dir is the working directory. Empty means the host's.
	Dir string
	// Env is the complete environment, as KEY=value. Nil means an empty one.
	Env []string
	// Prepare adjusts the command before it starts, as a sandbox must. It may be nil.
	Prepare func(*exec.Cmd)
}

// Process is a started child. Its owner must call Stop, even after the child
// has exited.
type Process struct {
	// Stdin is the child's input. Closing it unblocks a Write.
	Stdin io.WriteCloser
	// Stdout and Stderr stay readable after the child exits, until Stop.
	Stdout, Stderr io.Reader
	// Wait blocks until the direct child exits, whoever still holds its pipes,
	// and returns nil or an *exec.ExitError. It may be called many times.
	Wait func() error
	// Stop ends the input, then sends TERM and then KILL to the whole tree,
	// and closes the pipes. It returns within four seconds, and as soon as the
	// tree is gone. Every call returns when the first has finished.
	Stop func()
}

// Start launches a child. The error for a missing program wraps
// [exec.ErrNotFound].
func Start(spec Spec) (*Process, error) { return start(spec, watchdogShell) }

func start(spec Spec, shell string) (*Process, error) {
	path, _, err := Find(spec)
	if err != nil {
		return nil, err
	}
	// A program that was just written is busy for as long as some concurrent
	// fork holds a copy of the writer's descriptor.
	for backoff := (wait.Backoff{First: time.Millisecond, Max: time.Second}); ; {
		c, err := launch(spec, path, shell)
		if err == nil {
			return &Process{Stdin: c.stdin, Stdout: c.stdout, Stderr: c.stderr, Wait: c.wait, Stop: sync.OnceFunc(c.stop)}, nil
		}
		delay := backoff.Next()
		if !errors.Is(err, syscall.ETXTBSY) || delay > 256*time.Millisecond {
			return nil, explain(path, err)
		}
		time.Sleep(delay)
	}
}

// Find returns the program that Start would run, and its working directory.
func Find(spec Spec) (path, dir string, err error) {
	if dir, err = workingDir(spec.Dir); err != nil {
		return "", "", err
	}
	path, err = finder{windows: runtime.GOOS == "windows", probe: probe}.find(spec.Command, dir, spec.Env)
	return path, dir, err
}

// workingDir checks dir and makes it absolute. Left to exec, a missing
// directory would be reported as a missing program.
func workingDir(dir string) (string, error) {
	if dir == "" {
		// A host whose own directory is gone can still start absolute paths.
		wd, _ := os.Getwd()
		return wd, nil
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("working directory %q: %w; create it or correct the server's cwd", dir, fs.ErrNotExist)
	case err != nil:
		return "", fmt.Errorf("working directory: %w", err)
	case !info.IsDir():
		return "", fmt.Errorf("working directory %q is not a directory; correct the server's cwd", dir)
	}
	return filepath.Abs(dir)
}

// explain adds advice to the failures whose usual message misleads.
func explain(path string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("program %q needs an interpreter or loader: %w; check its #! line", path, exec.ErrNotFound)
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("start: %w; it is built for another system, or is a script without a #! line", err)
	}
	return fmt.Errorf("start: %w", err)
}

// A child is a running process with the host's ends of its pipes.
type child struct {
	stdin, stdout, stderr *os.File
	tree                  *tree
	exited                chan struct{} // closed once err is set
	err                   error
}

func launch(spec Spec, path, shell string) (*child, error) {
	var r, w [3]*os.File
	for i := range r {
		var err error
		if r[i], w[i], err = os.Pipe(); err != nil {
			closeAll(r[:i]...)
			closeAll(w[:i]...)
			return nil, err
		}
	}
	defer closeAll(r[0], w[1], w[2])
	c := &child{stdin: w[0], stdout: r[1], stderr: r[2], exited: make(chan struct{})}
	cmd := &exec.Cmd{
		Path:  path,
		Args:  append([]string{spec.Command}, spec.Args...),
		Dir:   spec.Dir,
		Env:   append([]string{}, spec.Env...), // nil would inherit the host's
		Stdin: r[0], Stdout: w[1], Stderr: w[2],
	}
	if spec.Prepare != nil {
		spec.Prepare(cmd)
	}
	started := make(chan error)
	go c.run(cmd, shell, started)
	if err := <-started; err != nil {
		closeAll(c.stdin, c.stdout, c.stderr)
		return nil, err
	}
	return c, nil
}

// run starts the child and waits for it on one thread, because Linux sends the
// parent-death signal when the thread that forked ends, not the process.
func (c *child) run(cmd *exec.Cmd, shell string, started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	c.tree, err = startTree(cmd, shell, c.stdout, c.stderr)
	started <- err
	if err != nil {
		return
	}
	c.err = cmd.Wait()
	c.tree.childReaped()
	close(c.exited)
}

func (c *child) wait() error {
	<-c.exited
	return c.err
}

func (c *child) stop() {
	// The stages end at fixed times, so that work on a busy machine does not add to them.
	termAt := time.Now().Add(inputGrace)
	killAt := termAt.Add(termGrace)
	c.tree.trace() // descendants are easiest to trace while their parents are alive
	_ = c.stdin.Close()
	select {
	case <-c.exited:
	case <-time.After(time.Until(termAt)):
	}
	gone := c.gone()
	if !gone && c.tree.terminate() {
		gone = await(time.Until(killAt), c.gone)
	}
	c.tree.kill()
	if !gone {
		await(killGrace, func() bool {
			c.tree.kill() // again, for whatever forked in the meantime
			return c.gone()
		})
	}
	c.tree.release()
	await(drainGrace, func() bool { return !unread(c.stdout) && !unread(c.stderr) })
	closeAll(c.stdout, c.stderr)
}

func (c *child) gone() bool {
	select {
	case <-c.exited:
		return !c.tree.alive()
	default:
		return false
	}
}

// await polls until done reports true or the limit has passed. Processes that
// are not our children cannot be waited for.
func await(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for backoff := (wait.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}); !done(); {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		time.Sleep(min(backoff.Next(), left))
	}
	return true
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
