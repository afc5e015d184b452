//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bufio"
	_ "embed" // for the JavaScript
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/quickjs"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

//go:embed prelude.js
var preludeSource string

var preludeBytecode = compileOnce(preludeSource)

func compileOnce(source string) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		vm, err := quickjs.NewVM()
		if err != nil {
			return nil, err
		}
		defer vm.Close()
		return vm.Compile(source, quickjs.EvalGlobal)
	})
}

const (
	maxErrorBytes     = 4 << 10
	maxRejectionBytes = 512
	// lastWords is how long an interrupted script gets to say where it was.
	lastWords = 50 * time.Millisecond
	// checkInterval is how often a script is made to look at the time. By itself the engine
	// does so every 10,000 steps, and a step may be a long built-in function.
	checkInterval = 50 * time.Millisecond
	// reserveBytes is what a script that has run out of memory gets for the error, and its line.
	reserveBytes = 256 << 10
)

// script is one engine, which is thrown away after one script.
type script struct {
	vm       *quickjs.VM
	deliver  quickjs.Value // the prelude's function that takes an event
	out      *bufio.Writer
	random   *rand.Rand
	deadline time.Time
	hooks    hooks
	checking atomic.Bool // a call of check is due
	inTurn   atomic.Bool

	memoryBytes uintptr
	lines       map[uint64]int // by call site
	nextTimer   int64
	end         *wire.Message // nil until the script has returned or thrown
}

func newScript(out *bufio.Writer) (_ *script, err error) {
	s := &script{out: out, lines: map[uint64]int{}}
	if s.vm, err = quickjs.NewVM(); err != nil {
		return nil, err
	}
	prelude, err := preludeBytecode()
	// The prelude takes these out of the global object.
	err = errors.Join(err,
		s.vm.RegisterFunc("hostSend", s.send, false),
		s.vm.RegisterFunc("hostRandom", func() float64 { return s.random.Float64() }, false),
		s.vm.RegisterFunc("hostCollate", compareStrings, false),
		s.vm.RegisterHostFunc("hostLoad", s.load))
	if err == nil {
		s.deliver, err = s.vm.EvalBytecodeValue(prelude)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare an engine: %w", err)
	}
	_ = s.hooks.install(s.vm, func() { s.vm.SetMemoryLimit(s.memoryBytes + reserveBytes) }) // Scripts run without them too.
	return s, nil
}

func (s *script) close() {
	s.hooks.close()
	s.deliver.Free()
	_ = s.vm.Close()
}

// turn gives the script an event, and returns the message that ends the turn.
func (s *script) turn(event wire.Message) wire.Message {
	s.deadline = time.Now().Add(event.Budget)
	s.inTurn.Store(true)
	s.scheduleCheck()
	err := s.run(event)
	s.inTurn.Store(false)
	switch {
	case s.expired():
		return wire.Message{Kind: wire.OutOfTime, Line: s.interruptedLine()}
	case s.end != nil:
		return *s.end
	case err != nil:
		return thrown(err.Error(), 0)
	}
	return wire.Message{Kind: wire.Idle, Time: s.nextTimer}
}

// scheduleCheck sets one timer for many short turns.
func (s *script) scheduleCheck() {
	if !s.checking.Swap(true) {
		time.AfterFunc(checkInterval, s.check)
	}
}

func (s *script) check() {
	s.checking.Store(false)
	if s.inTurn.Load() {
		s.hooks.checkTimeAfter(1)
		s.scheduleCheck()
	}
}

// interruptedLine returns where a script was when its time ran out, or zero.
func (s *script) interruptedLine() int {
	runJobs := func(limit time.Duration) {
		if s.end == nil {
			_ = s.vm.SetEvalTimeout(limit)
			_, _ = s.vm.ExecutePendingJobs()
		}
	}
	runJobs(lastWords) // They take the interruption to the prelude.
	// A loop of awaits is stopped between them, at no line, so it is interrupted within the
	// next. It takes two calls to resume a function.
	s.hooks.checkTimeAfter(3)
	runJobs(time.Nanosecond)
	runJobs(lastWords)
	if s.end == nil {
		return 0
	}
	return s.end.Line
}

func (s *script) expired() bool { return !time.Now().Before(s.deadline) }

// run delivers an event, and runs all the promise reactions that follow from it.
func (s *script) run(event wire.Message) (err error) {
	body, names := string(event.Body), ""
	if event.Kind == wire.Start {
		var p wire.Program
		if err := json.Unmarshal(event.Body, &p); err != nil {
			return err
		}
		var seed [32]byte
		copy(seed[:], p.Seed)
		s.random = rand.New(rand.NewChaCha8(seed))
		s.memoryBytes = uintptr(p.MemoryBytes)
		s.vm.SetMemoryLimit(s.memoryBytes)
		body, names = markLines(asFunction(p.Code, s.compiles), s.compiles), string(p.Names)
	}
	s.vm.SetMemoryLimit(s.memoryBytes)
	_ = s.vm.SetEvalTimeout(event.Budget)
	if long := hasLongNumber(event.Body); long || event.Kind != wire.Value {
		_, err = s.deliver.Call(quickjs.UndefinedValue, event.ID, float64(event.Time), body, int(event.Kind), long, names)
	} else {
		_, err = s.deliver.Call(quickjs.UndefinedValue, event.ID, float64(event.Time), body)
	}
	for err == nil && !s.expired() {
		_ = s.vm.SetEvalTimeout(max(time.Until(s.deadline), 1))
		_, err = s.vm.ExecutePendingJobs()
		if _, inScript := errors.AsType[*quickjs.Error](err); err == nil || inScript || s.end != nil {
			break
		}
		err = nil // The engine gives up after a million reactions, which a script may well need.
	}
	return err
}

// hasLongNumber reports whether JSON may hold an integer beyond 2^53. Parsing is
// much slower when it has to look for them.
func hasLongNumber(text []byte) bool {
	const longDigits = 16
	digits := 0
	for _, c := range text {
		if digits++; c < '0' || c > '9' {
			digits = 0
		} else if digits == longDigits {
			return true
		}
	}
	return false
}

func (s *script) compiles(source string) bool {
	if s.expired() {
		return false
	}
	_, err := s.vm.Compile(source, quickjs.EvalGlobal)
	return err == nil
}

// send is the prelude's. The number is a request's id, or else the line of what was
// returned, thrown or rejected. For a request it returns the line.
func (s *script) send(kindNumber, number int, body string) (line int) {
	switch kind := wire.Kind(kindNumber); {
	case s.end != nil:
	case kind == wire.Throw:
		s.end = new(thrown(body, number))
		s.vm.Interrupt()
	case kind == wire.Return:
		s.end = &wire.Message{Kind: kind, Line: number, Body: []byte(body)}
		s.vm.Interrupt()
	case kind == wire.Idle:
		s.nextTimer, _ = strconv.ParseInt(body, 10, 64)
	case s.expired():
	case kind == wire.Rejection:
		wire.Write(s.out, wire.Message{Kind: kind, Line: number, Body: []byte(termtext.Clip(body, maxRejectionBytes))})
	default:
		line = s.currentLine()
		wire.Write(s.out, wire.Message{Kind: kind, ID: number, Line: line, Body: []byte(body)})
		if kind == wire.Log { // The host may have to kill us before the turn ends.
			_ = s.out.Flush()
		}
	}
	return line
}

// currentLine returns the script's innermost line, or zero. Having the engine write out
// a stack is a large part of a small call, so it does that once for each call site.
func (s *script) currentLine() int {
	const maxSites = 1000
	site := s.hooks.callSite()
	if line, ok := s.lines[site]; ok {
		return line
	}
	value, err := s.vm.Eval("new Error().stack", quickjs.EvalGlobal)
	stack, _ := value.(string)
	_, place, _ := strings.Cut(stack, "<input>:") // The engine's name for the source of an indirect eval.
	digits, _, _ := strings.Cut(place, ":")
	line, _ := strconv.Atoi(digits)
	if err == nil && site != 0 && len(s.lines) < maxSites {
		s.lines[site] = line
	}
	return line
}

func thrown(text string, line int) wire.Message {
	m := wire.Message{Kind: wire.Throw, Line: line, Body: []byte(termtext.Clip(text, maxErrorBytes))}
	// The engine throws null when it has no room even for an error.
	if text == "null" && m.Line == 0 || strings.HasPrefix(text, "InternalError: out of memory") {
		m.Kind = wire.OutOfMemory
	}
	return m
}
