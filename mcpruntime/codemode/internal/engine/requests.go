//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// requests holds the promises of what a script has asked of the host. The prelude could,
// but the engine takes about a microsecond for each function that it calls.
type requests struct {
	js      *native
	last    int
	waiting map[int]request
	// unawaited has the id of each promise in which the script has taken no interest.
	unawaited map[value]int
}

type request struct {
	resolve, reject value
	line            int
}

func newRequests(js *native) requests {
	return requests{js: js, waiting: map[int]request{}, unawaited: map[value]int{}}
}

// add returns a new request's id and promise, or zero and the exception.
func (r *requests) add(prototype value, line int) (int, value) {
	promise, resolve, reject := r.js.newPromise()
	if promise == r.js.exception {
		return 0, promise
	}
	if !r.js.setPrototype(promise, prototype) {
		r.js.free(promise, resolve, reject)
		return 0, r.js.exception
	}
	r.last++
	r.waiting[r.last], r.unawaited[r.js.keep(promise)] = request{resolve, reject, line}, r.last
	return r.last, promise
}

func (r *requests) noteAwaited(promise value) {
	if r.unawaited[promise] != 0 {
		delete(r.unawaited, promise)
		r.js.free(promise)
	}
}

// settle gives a request its value or its failure. All but the usual value go through
// the prelude's function of that name.
func (r *requests) settle(event wire.Message, settle value) error {
	js := r.js
	q, ok := r.waiting[event.ID]
	if !ok {
		return nil
	}
	delete(r.waiting, event.ID)
	defer js.free(q.resolve, q.reject)
	if event.Kind == wire.Value && !hasLongNumber(event.Body) && utf8.Valid(event.Body) {
		if parsed := js.parse(event.Body); parsed != js.exception {
			defer js.free(parsed)
			return js.finish(js.call(q.resolve, parsed))
		}
		js.dropException()
	}
	json := js.newString(event.Body)
	if json == js.exception {
		js.dropException()
		json = js.undefined
	}
	defer js.free(json)
	return js.finish(js.call(settle, js.newInt(int(event.Kind)), json, q.resolve, q.reject, js.newInt(q.line)))
}

func (r *requests) close() {
	for _, q := range r.waiting {
		r.js.free(q.resolve, q.reject)
	}
	for promise := range r.unawaited {
		r.js.free(promise)
	}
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
