//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bytes"
	"errors"
	"unicode/utf8"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
	"modernc.org/quickjs"
)

// A value holds a reference, which its owner must free.
type value = lib.TJSValue

// native is a VM as the C library's API has it. Package quickjs lacks the engine's
// callbacks, and its calls go through reflection, which a script's every call would pay.
type native struct {
	tls              *libc.TLS
	context, runtime uintptr
	undefined        value
	// exception is what a function returns when it has thrown.
	exception value
	// callbacks are kept here because the C library's memory does not keep them alive.
	callbacks []unsafe.Pointer
}

func newNative(vm *quickjs.VM) (_ *native, err error) {
	context := field[uintptr](vm, "cContext", &err)
	if err != nil {
		return nil, err
	}
	n := &native{tls: libc.NewTLS(), context: *context}
	n.runtime = lib.XJS_GetRuntime(n.tls, n.context)
	n.withGlobal("undefined", func(global value, name uintptr) { n.undefined = lib.XJS_GetPropertyStr(n.tls, n.context, global, name) })
	n.exception = lib.XJS_Throw(n.tls, n.context, n.undefined)
	n.dropException()
	return n, nil
}

// callback returns a Go function as the C library takes a pointer to one.
func callback[F any](n *native, f F) uintptr {
	pointer := *(*unsafe.Pointer)(unsafe.Pointer(&f))
	n.callbacks = append(n.callbacks, pointer)
	return uintptr(pointer)
}

// at returns the T at an address in the C library's memory.
func at[T any](address uintptr) *T { return (*T)(unsafe.Pointer(&libc.GoBytes(address, 1)[0])) }

func (n *native) withGlobal(name string, use func(global value, name uintptr)) {
	global := lib.XJS_GetGlobalObject(n.tls, n.context)
	defer n.free(global)
	n.withBytes([]byte(name), func(name uintptr) { use(global, name) })
}

// withBytes lends a copy in the C library's memory, with a zero after it.
func (n *native) withBytes(text []byte, use func(address uintptr)) {
	address := libc.Xmalloc(n.tls, libc.Tsize_t(len(text)+1))
	if address == 0 {
		panic("out of memory")
	}
	defer libc.Xfree(n.tls, address)
	memory := libc.GoBytes(address, len(text)+1)
	memory[copy(memory, text)] = 0
	use(address)
}

// define makes a global function, which always has its number of arguments, and borrows them.
func (n *native) define(name string, arguments int, f func(this value, args []value) value) {
	function := callback(n, func(_ *libc.TLS, _ uintptr, this value, _ int32, argv uintptr) value {
		if arguments == 0 {
			return f(this, nil)
		}
		return f(this, unsafe.Slice(at[value](argv), arguments))
	})
	n.withGlobal(name, func(global value, name uintptr) {
		lib.XJS_SetPropertyStr(n.tls, n.context, global, name, lib.XJS_NewCFunction2(n.tls, n.context, function, name, int32(arguments), 0, 0))
	})
}

// call borrows its arguments.
func (n *native) call(function value, args ...value) value {
	size := (len(args) + 1) * int(unsafe.Sizeof(function))
	argv := n.tls.Alloc(size)
	defer n.tls.Free(size)
	copy(unsafe.Slice(at[value](argv), len(args)), args)
	return lib.XJS_Call(n.tls, n.context, function, n.undefined, int32(len(args)), argv)
}

// runJob runs one promise reaction, and reports whether there was one.
func (n *native) runJob() (bool, error) {
	status := lib.XJS_ExecutePendingJob(n.tls, n.runtime, 0)
	if status < 0 {
		return true, n.finish(n.exception)
	}
	return status > 0, nil
}

// finish frees a function's result, and returns what it threw.
func (n *native) finish(result value) error {
	if result != n.exception {
		n.free(result)
		return nil
	}
	thrown := lib.XJS_GetException(n.tls, n.context)
	defer n.free(thrown)
	text, ok := n.appendText(nil, thrown)
	if !ok {
		n.dropException()
		text = []byte("null") // as when the engine has no room for an error
	}
	return errors.New(string(text))
}

func (n *native) dropException() { n.free(lib.XJS_GetException(n.tls, n.context)) }

// newPromise returns the exception if there is no room for one.
func (n *native) newPromise() (promise, resolve, reject value) {
	const size = int(unsafe.Sizeof([2]value{}))
	functions := n.tls.Alloc(size)
	defer n.tls.Free(size)
	promise = lib.XJS_NewPromiseCapability(n.tls, n.context, functions)
	return promise, at[[2]value](functions)[0], at[[2]value](functions)[1]
}

// parse reads JSON that is valid UTF-8.
func (n *native) parse(json []byte) (v value) {
	n.withBytes(json, func(address uintptr) {
		v = lib.XJS_ParseJSON(n.tls, n.context, address, libc.Tsize_t(len(json)), address+uintptr(len(json))) // of a file with no name
	})
	return v
}

func (n *native) newString(text []byte) (v value) {
	text = validUTF8(text)
	n.withBytes(text, func(address uintptr) { v = lib.XJS_NewStringLen(n.tls, n.context, address, libc.Tsize_t(len(text))) })
	return v
}

// appendText adds a value as a string, and reports false if that threw.
func (n *native) appendText(to []byte, v value) ([]byte, bool) {
	const size = int(unsafe.Sizeof(libc.Tsize_t(0)))
	length := n.tls.Alloc(size)
	defer n.tls.Free(size)
	text := lib.XJS_ToCStringLen2(n.tls, n.context, length, v, 0)
	if text == 0 {
		return to, false
	}
	defer lib.XJS_FreeCString(n.tls, n.context, text)
	return append(to, validUTF8(libc.GoBytes(text, int(*at[libc.Tsize_t](length))))...), true
}

func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

func (n *native) newInt(i int) value { return lib.XNewInt32(n.tls, n.context, int32(i)) }

// toInt is for a number.
func (n *native) toInt(v value) int {
	result := n.tls.Alloc(4)
	defer n.tls.Free(4)
	lib.XJS_ToInt32(n.tls, n.context, result, v)
	return int(*at[int32](result))
}

func (n *native) keep(v value) value { return lib.XDupValue(n.tls, n.context, v) }

func (n *native) free(values ...value) {
	for _, v := range values {
		lib.XFreeValue(n.tls, n.context, v)
	}
}

func (n *native) setPrototype(object, prototype value) bool {
	return lib.XJS_SetPrototype(n.tls, n.context, object, prototype) >= 0
}

// interruptWhen has the engine ask now and then whether to end the script.
func (n *native) interruptWhen(stop func() bool) {
	lib.XJS_SetInterruptHandler(n.tls, n.runtime, callback(n, func(*libc.TLS, uintptr, uintptr) int32 { return libc.BoolInt32(stop()) }), 0)
}

// trackRejections has the engine tell of a promise that is rejected with no handler, which
// JavaScript cannot see, and again if it gets one later.
func (n *native) trackRejections(track func(promise, reason value, handled bool)) {
	lib.XJS_SetHostPromiseRejectionTracker(n.tls, n.runtime, callback(n, func(_ *libc.TLS, _ uintptr, promise, reason value, handled int32, _ uintptr) {
		track(promise, reason, handled != 0)
	}), 0)
}
