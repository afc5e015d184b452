//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bufio"
	"cmp"
	_ "embed" // for the JavaScript
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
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
	vm        *quickjs.VM
	js        *native
	internals internals
	prelude   prelude
	requests  requests
	out       *bufio.Writer
	random    *rand.Rand

	deadline    time.Time   // of the turn
	interruptAt time.Time   // later than that only for the script's last words
	checking    atomic.Bool // a call of check is due
	inTurn      atomic.Bool

	memoryBytes uintptr
	lines       map[uint64]int // by call site
	clock       int64          // the time of the latest event
	nextTimer   int64
	end         *wire.Message // nil until the script has returned or thrown
}

// prelude is what prelude.js gives to hostBind, in that order.
type prelude struct {
	deliver, settle, noteRejection, currentLine, promiseClass, requestPrototype value
}

func newScript(out *bufio.Writer) (_ *script, err error) {
	s := &script{out: out, lines: map[uint64]int{}}
	if s.vm, err = quickjs.NewVM(); err == nil {
		s.js, err = newNative(s.vm)
	}
	if err == nil {
		err = s.prepare()
	}
	if err != nil {
		return nil, fmt.Errorf("prepare an engine: %w", err)
	}
	return s, nil
}

// prepare runs the prelude, which takes the host's functions out of the global object.
func (s *script) prepare() error {
	js := s.js
	s.requests = newRequests(js)
	js.define("hostSend", 3, s.send)
	js.define("hostRequest", 3, s.request)
	js.define("hostClock", 0, func(value, []value) value { return js.parse(strconv.AppendInt(nil, s.clock, 10)) })
	js.define("hostAwaited", 0, func(promise value, _ []value) value {
		s.requests.noteAwaited(promise)
		return js.keep(s.prelude.promiseClass)
	})
	js.define("hostBind", 6, func(_ value, a []value) value {
		s.prelude = prelude{js.keep(a[0]), js.keep(a[1]), js.keep(a[2]), js.keep(a[3]), js.keep(a[4]), js.keep(a[5])}
		return js.undefined
	})
	bytecode, err := preludeBytecode()
	err = errors.Join(err,
		s.vm.RegisterFunc("hostRandom", func() float64 { return s.random.Float64() }, false),
		s.vm.RegisterFunc("hostCollate", compareStrings, false),
		s.vm.RegisterHostFunc("hostLoad", s.load))
	if err == nil {
		_, err = s.vm.EvalBytecode(bytecode)
	}
	js.trackRejections(s.noteRejection)
	js.interruptWhen(s.interrupted)
	_ = s.internals.open(js, func() { s.vm.SetMemoryLimit(s.memoryBytes + reserveBytes) }) // Scripts run without them too.
	return err
}

func (s *script) close() {
	p := s.prelude
	s.internals.close()
	s.requests.close()
	s.js.free(p.deliver, p.settle, p.noteRejection, p.currentLine, p.promiseClass, p.requestPrototype)
	_ = s.vm.Close()
	s.js.tls.Close()
}

// turn gives the script an event, and returns the message that ends the turn.
func (s *script) turn(event wire.Message) wire.Message {
	s.deadline = time.Now().Add(event.Budget)
	s.interruptAt, s.clock = s.deadline, max(s.clock, event.Time)
	s.inTurn.Store(true)
	defer s.inTurn.Store(false) // The time is checked during its last words too.
	s.scheduleCheck()
	err := s.deliver(event)
	if err == nil && !s.interrupted() {
		err = s.runJobs()
	}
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
		s.internals.checkTimeAfter(1)
		s.scheduleCheck()
	}
}

// interruptedLine returns where a script was when its time ran out, or zero.
func (s *script) interruptedLine() int {
	runJobs := func(limit time.Duration) {
		if s.end == nil {
			s.interruptAt = time.Now().Add(limit)
			_ = s.runJobs()
		}
	}
	runJobs(lastWords) // They take the interruption to the prelude.
	// A loop of awaits is stopped between them, at no line, so it is interrupted within the
	// next. It takes two calls to resume a function.
	s.internals.checkTimeAfter(3)
	runJobs(0)
	runJobs(lastWords)
	if s.end == nil {
		return 0
	}
	return s.end.Line
}

func (s *script) expired() bool { return !time.Now().Before(s.deadline) }

func (s *script) interrupted() bool { return s.end != nil || !time.Now().Before(s.interruptAt) }

func (s *script) deliver(event wire.Message) error {
	var names []byte
	if event.Kind == wire.Start {
		var p wire.Program
		if err := json.Unmarshal(event.Body, &p); err != nil {
			return err
		}
		var seed [32]byte
		copy(seed[:], p.Seed)
		s.random, s.memoryBytes = rand.New(rand.NewChaCha8(seed)), uintptr(p.MemoryBytes)
		s.vm.SetMemoryLimit(s.memoryBytes)
		event.Body, names = []byte(markLines(asFunction(p.Code, s.compiles), s.compiles)), p.Names
	}
	s.vm.SetMemoryLimit(s.memoryBytes) // It may have been raised.
	if event.Kind == wire.Value || event.Kind == wire.Failure {
		return s.requests.settle(event, s.prelude.settle)
	}
	js := s.js
	args := []value{js.newInt(int(event.Kind)), js.newString(event.Body), js.newString(names)}
	defer js.free(args...)
	if slices.Contains(args, js.exception) {
		return js.finish(js.exception)
	}
	return js.finish(js.call(s.prelude.deliver, args...))
}

// runJobs runs promise reactions until there are no more, or the script must stop. It
// returns the first that threw, which takes want of time or memory.
func (s *script) runJobs() (first error) {
	for {
		ran, err := s.js.runJob()
		if first = cmp.Or(first, err); !ran || s.interrupted() {
			return first
		}
	}
}

func (s *script) compiles(source string) bool {
	if s.expired() {
		return false
	}
	_, err := s.vm.Compile(source, quickjs.EvalGlobal)
	return err == nil
}

// send is the prelude's send(kind, line, body). The line of a log or an image is found here.
func (s *script) send(_ value, args []value) value {
	m := wire.Message{Kind: wire.Kind(s.js.toInt(args[0])), Line: s.js.toInt(args[1])}
	var ok bool
	if m.Body, ok = s.js.appendText(nil, args[2]); !ok {
		return s.js.exception
	}
	switch {
	case s.end != nil:
	case m.Kind == wire.Throw || m.Kind == wire.Return:
		for _, id := range s.requests.unawaited {
			s.write(wire.Message{Kind: wire.Unawaited, ID: id})
		}
		if m.Kind == wire.Throw {
			m = thrown(string(m.Body), m.Line)
		}
		s.end = &m
	case m.Kind == wire.Idle:
		s.nextTimer, _ = strconv.ParseInt(string(m.Body), 10, 64)
	case m.Kind == wire.Rejection:
		m.Body = []byte(termtext.Clip(string(m.Body), maxRejectionBytes))
		s.write(m)
	default:
		m.Line = s.currentLine()
		s.write(m)
		_ = s.out.Flush() // The host may have to kill us before the turn ends.
	}
	return s.js.undefined
}

// request is the prelude's request(kind, body, json), which returns a promise. The body
// of a call is an object that is left open for the JSON of its arguments, if it has any.
func (s *script) request(_ value, args []value) value {
	js := s.js
	m := wire.Message{Kind: wire.Kind(js.toInt(args[0])), Line: s.currentLine()}
	body, ok := js.appendText(make([]byte, 0, 256), args[1])
	if ok && args[2] != js.undefined {
		body, ok = js.appendText(append(body, `,"arguments":`...), args[2])
	}
	if !ok {
		return js.exception
	}
	if m.Body = body; m.Kind == wire.Call {
		m.Body = append(body, '}')
	}
	var promise value
	if m.ID, promise = s.requests.add(s.prelude.requestPrototype, m.Line); m.ID != 0 {
		s.write(m)
	}
	return promise
}

// write drops what a script sends after its end.
func (s *script) write(m wire.Message) {
	if s.end == nil && !s.expired() {
		wire.Write(s.out, m)
	}
}

// noteRejection leaves out a request that nothing awaited, which is reported as that.
func (s *script) noteRejection(promise, reason value, handled bool) {
	args := []value{promise, reason}
	if handled {
		args = args[:1]
	}
	if s.requests.unawaited[promise] == 0 {
		// It throws only for want of time, stack or memory, which the script will meet too.
		_ = s.js.finish(s.js.call(s.prelude.noteRejection, args...))
	}
}

// currentLine returns the script's innermost line, or zero. Having the engine write out
// a stack is a large part of a small call, so it does that once for each call site.
func (s *script) currentLine() int {
	const maxSites = 1000
	site := s.internals.callSite()
	line, known := s.lines[site]
	if known {
		return line
	}
	result := s.js.call(s.prelude.currentLine)
	if s.js.finish(result) != nil {
		return 0
	}
	if line = s.js.toInt(result); site != 0 && len(s.lines) < maxSites {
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
