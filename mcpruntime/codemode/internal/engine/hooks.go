//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"errors"
	"reflect"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
	"modernc.org/quickjs"
)

// hooks are the engine's callbacks that package quickjs does not offer. They are set in
// the C library, which takes a Go function value for a function pointer.
//
// The way there leads through private fields. They are looked up by name, so that a host
// that builds with a later quickjs loses only what the hooks add to a script's report.
type hooks struct {
	// allocate is kept here because the C library's memory does not keep it alive.
	allocate allocator

	mu sync.Mutex
	// countdown is the calls and jumps that are left until the engine looks at the time.
	// It is nil once the engine is gone.
	countdown *int32
}

// An allocator is js_malloc.
type allocator = func(tls *libc.TLS, state uintptr, size libc.Tsize_t) uintptr

// install has the engine tell the prelude of rejected promises that have no handler,
// which JavaScript cannot see, and call outOfMemory when it has refused an allocation.
func (h *hooks) install(vm *quickjs.VM, outOfMemory func()) error {
	cContext := field(reflect.ValueOf(vm).Elem(), "cContext")
	if cContext.Kind() != reflect.Uintptr {
		return errors.New("quickjs.VM has no field cContext")
	}
	tls := libc.NewTLS()
	defer tls.Close()
	runtime := lib.XJS_GetRuntime(tls, uintptr(cContext.Uint()))
	tracker := onRejection
	lib.XJS_SetHostPromiseRejectionTracker(tls, runtime, *(*uintptr)(unsafe.Pointer(&tracker)), 0)

	countdown := field(reflect.ValueOf(at[lib.TJSContext](uintptr(cContext.Uint()))).Elem(), "Finterrupt_counter")
	if countdown.Kind() != reflect.Int32 {
		return errors.New("libquickjs.TJSContext has no field Finterrupt_counter")
	}
	h.countdown = (*int32)(countdown.Addr().UnsafePointer())

	malloc := field(reflect.ValueOf(at[lib.TJSRuntime](runtime)).Elem(), "Fmalloc_ctx", "Fmf", "Fjs_malloc")
	if malloc.Kind() != reflect.Uintptr {
		return errors.New("libquickjs.TJSRuntime has no field Fmalloc_ctx.Fmf.Fjs_malloc")
	}
	own := *(*allocator)(malloc.Addr().UnsafePointer())
	h.allocate = func(tls *libc.TLS, state uintptr, size libc.Tsize_t) uintptr {
		memory := own(tls, state, size)
		if memory == 0 {
			outOfMemory()
		}
		return memory
	}
	malloc.SetUint(uint64(*(*uintptr)(unsafe.Pointer(&h.allocate))))
	return nil
}

// checkTimeAfter has the engine look at the time after that many calls and jumps. Any
// goroutine may call it, but a running engine now and then overwrites the number.
func (h *hooks) checkTimeAfter(steps int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.countdown != nil {
		*h.countdown = steps
	}
}

// close must come before the engine's.
func (h *hooks) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.countdown = nil
}

// field follows a path through structs, and returns the zero Value if there is none.
func field(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

// at returns the T at an address in the C library's memory.
func at[T any](address uintptr) *T { return (*T)(unsafe.Pointer(&libc.GoBytes(address, 1)[0])) }

// onRejection is a JSHostPromiseRejectionTracker that calls the prelude's hostRejection.
func onRejection(tls *libc.TLS, ctx uintptr, promise, reason lib.TJSValue, handled int32, _ uintptr) {
	type frame struct {
		args [2]lib.TJSValue
		name [len("hostRejection") + 1]byte
	}
	const size = int(unsafe.Sizeof(frame{}))
	memory := tls.Alloc(size)
	defer tls.Free(size)
	f := at[frame](memory)
	*f = frame{args: [2]lib.TJSValue{promise, reason}}
	copy(f.name[:], "hostRejection")
	count := int32(2)
	if handled != 0 {
		count = 1
	}

	global := lib.XJS_GetGlobalObject(tls, ctx)
	function := lib.XJS_GetPropertyStr(tls, ctx, global, memory+unsafe.Offsetof(f.name))
	result := lib.XJS_Call(tls, ctx, function, global, count, memory)
	// It throws only for want of time, stack or memory, which the script will meet too.
	for _, value := range []lib.TJSValue{lib.XJS_GetException(tls, ctx), result, function, global} {
		lib.XFreeValue(tls, ctx, value)
	}
}
