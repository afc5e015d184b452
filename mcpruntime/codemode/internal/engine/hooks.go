//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
	"modernc.org/quickjs"
)

// hooks reach what package quickjs does not offer, in the C library beneath it. That takes
// a Go function value for a function pointer.
//
// The way there leads through private fields. They are looked up by name, so that a host
// that builds with a later quickjs loses only some speed, and some of a script's report.
type hooks struct {
	// allocate is kept here because the C library's memory does not keep it alive.
	allocate allocator
	// frame is the address of the engine's innermost stack frame. The others are offsets in one.
	frame                  *uintptr
	callerOffset, pcOffset uintptr

	mu sync.Mutex
	// countdown is the calls and jumps that are left until the engine looks at the time.
	// It is nil once the engine is gone.
	countdown *int32
}

// An allocator is js_malloc.
type allocator = func(tls *libc.TLS, state uintptr, size libc.Tsize_t) uintptr

// install has the engine tell the prelude of rejected promises that have no handler,
// which JavaScript cannot see, and call outOfMemory when it has refused an allocation.
func (h *hooks) install(vm *quickjs.VM, outOfMemory func()) (err error) {
	context := field[uintptr](vm, "cContext", &err)
	if err != nil {
		return err
	}
	tls := libc.NewTLS()
	defer tls.Close()
	runtime := lib.XJS_GetRuntime(tls, *context)
	tracker := onRejection
	lib.XJS_SetHostPromiseRejectionTracker(tls, runtime, *(*uintptr)(unsafe.Pointer(&tracker)), 0)

	countdown := field[int32](at[lib.TJSContext](*context), "Finterrupt_counter", &err)
	malloc := field[uintptr](at[lib.TJSRuntime](runtime), "Fmalloc_ctx.Fmf.Fjs_malloc", &err)
	frame := field[uintptr](at[lib.TJSRuntime](runtime), "Fcurrent_stack_frame", &err)
	sample := &lib.TJSStackFrame{}
	caller, pc := field[uintptr](sample, "Fprev_frame", &err), field[uintptr](sample, "Fcur_pc", &err)
	if err != nil {
		return err
	}
	h.countdown, h.frame = countdown, frame
	h.callerOffset = uintptr(unsafe.Pointer(caller)) - uintptr(unsafe.Pointer(sample))
	h.pcOffset = uintptr(unsafe.Pointer(pc)) - uintptr(unsafe.Pointer(sample))

	own := *(*allocator)(unsafe.Pointer(malloc))
	h.allocate = func(tls *libc.TLS, state uintptr, size libc.Tsize_t) uintptr {
		memory := own(tls, state, size)
		if memory == 0 {
			outOfMemory()
		}
		return memory
	}
	*malloc = *(*uintptr)(unsafe.Pointer(&h.allocate))
	return nil
}

// callSite is for a host function. It digests the places from which that was called, or is zero.
func (h *hooks) callSite() (digest uint64) {
	const maxFrames, prime = 16, 1099511628211
	if h.frame == nil {
		return 0
	}
	for i, frame := 0, *h.frame; i < maxFrames && frame != 0; i++ {
		if frame = *at[uintptr](frame + h.callerOffset); frame != 0 {
			digest = (digest ^ uint64(*at[uintptr](frame + h.pcOffset))) * prime
		}
	}
	return digest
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

// field returns the address of the T at a dotted path in a struct. If there is none, it sets err.
func field[T, Struct any](in *Struct, path string, err *error) *T {
	v := reflect.ValueOf(in).Elem()
	for name := range strings.SplitSeq(path, ".") {
		if v.Kind() == reflect.Struct {
			v = v.FieldByName(name)
		}
	}
	if !v.IsValid() || v.Type() != reflect.TypeFor[T]() {
		*err = fmt.Errorf("the engine has no %v at %s", reflect.TypeFor[T](), path)
		return nil
	}
	return (*T)(v.Addr().UnsafePointer())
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
