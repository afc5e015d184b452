package testserver

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/proc"
)

const (
	envScenario = "MCPMOOR_TEST_SCENARIO"
	envNotes    = "MCPMOOR_TEST_NOTES"
)

// Main turns the test binary into one of the scenarios, if it was started as a
// [Child], and otherwise returns. Call it first in TestMain.
func Main(scenarios map[string]*Server) {
	name, ok := os.LookupEnv(envScenario)
	if !ok {
		return
	}
	s := scenarios[name]
	if s == nil {
		fmt.Fprintf(os.Stderr, "testserver: there is no scenario %q\n", name)
		os.Exit(2)
	}
	s.init(Notes{os.Getenv(envNotes)})
	s.serveStdio()
	os.Exit(0)
}

func (s *Server) serveStdio() {
	s.Note("pids", strconv.Itoa(os.Getpid()))
	s.stdout = &outlet{write: func(message string) {
		if s.Frame != nil {
			message = s.Frame(message)
		} else {
			message += "\n"
		}
		_, _ = os.Stdout.WriteString(message)
	}}
	if s.Version != Modern {
		s.attach(s.stdout, "")
	}
	if s.OnStart != nil {
		s.OnStart(s)
	}
	for input := bufio.NewReader(os.Stdin); ; {
		line, err := input.ReadBytes('\n')
		if err != nil {
			break
		}
		r, err := s.parse(context.Background(), line)
		if err != nil {
			fmt.Fprintf(os.Stderr, "testserver: the client sent a bad line: %v\n", err)
			os.Exit(2)
		}
		r.out = s.stdout
		if respond := s.accept(r); respond != nil {
			go func() {
				if response := respond(); response != "" {
					r.Send(response)
				}
			}()
		}
		if s.OnMessage != nil {
			s.OnMessage(r)
		}
	}
	if s.OnEOF != nil {
		s.OnEOF(s)
	}
}

// Write puts raw text on a child's standard output, between two messages.
func (s *Server) Write(text string) {
	s.stdout.mu.Lock()
	defer s.stdout.mu.Unlock()
	_, _ = os.Stdout.WriteString(text)
}

// Linger blocks a child for longer than any test, but not for ever.
func Linger() { time.Sleep(time.Minute) }

// A Child is a way to run one scenario as a child process, any number of times.
type Child struct {
	// Command is the test binary, and Env is what makes it the scenario.
	Command string
	Env     map[string]string
	Notes
}

// NewChild starts nothing. scenario is a key of the map given to [Main].
func NewChild(t testing.TB, scenario string) *Child {
	t.Helper()
	command, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	notes := newNotes(t)
	return &Child{Command: command, Notes: notes, Env: map[string]string{
		envScenario: scenario, envNotes: notes.dir,
		"GORACE":     "atexit_sleep_ms=0", // or each exit takes a second under the race detector
		"GOCOVERDIR": notes.dir,
	}}
}

// Environ returns Env as NAME=value entries.
func (c *Child) Environ() []string {
	var env []string
	for name, value := range c.Env {
		env = append(env, name+"="+value)
	}
	return env
}

// Launch starts the scenario.
func (c *Child) Launch(context.Context) (*proc.Process, error) {
	return proc.Start(proc.Spec{Command: c.Command, Env: c.Environ()})
}
