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
)

// internals are the engine's own fields that tell where a script is, or let it say so.
// They are looked up by name, so that a host still builds with a later engine. The zero
// value does without them, which costs some speed and some lines.
type internals struct {
	// frame is the address of the innermost stack frame. The others are offsets in one.
	frame                  *uintptr
	callerOffset, pcOffset uintptr

	mu sync.Mutex
	// countdown is the calls and jumps that are left until the engine looks at the time.
	// It is nil once the engine is gone.
	countdown *int32
}

// open finds the fields, and has the engine call outOfMemory when it refuses an allocation.
func (in *internals) open(n *native, outOfMemory func()) (err error) {
	runtime, sample := at[lib.TJSRuntime](n.runtime), &lib.TJSStackFrame{}
	countdown := field[int32](at[lib.TJSContext](n.context), "Finterrupt_counter", &err)
	malloc, frame := field[uintptr](runtime, "Fmalloc_ctx.Fmf.Fjs_malloc", &err), field[uintptr](runtime, "Fcurrent_stack_frame", &err)
	caller, pc := field[uintptr](sample, "Fprev_frame", &err), field[uintptr](sample, "Fcur_pc", &err)
	if err != nil {
		return err
	}
	in.countdown, in.frame = countdown, frame
	in.callerOffset = uintptr(unsafe.Pointer(caller)) - uintptr(unsafe.Pointer(sample))
	in.pcOffset = uintptr(unsafe.Pointer(pc)) - uintptr(unsafe.Pointer(sample))

	allocate := *(*func(*libc.TLS, uintptr, libc.Tsize_t) uintptr)(unsafe.Pointer(malloc))
	*malloc = callback(n, func(tls *libc.TLS, state uintptr, size libc.Tsize_t) uintptr {
		memory := allocate(tls, state, size)
		if memory == 0 {
			outOfMemory()
		}
		return memory
	})
	return nil
}

// callSite is for a host function. It digests the places from which that was called, or is zero.
func (in *internals) callSite() (digest uint64) {
	const maxFrames, prime = 16, 1099511628211
	if in.frame == nil {
		return 0
	}
	for i, frame := 0, *in.frame; i < maxFrames && frame != 0; i++ {
		if frame = *at[uintptr](frame + in.callerOffset); frame != 0 {
			digest = (digest ^ uint64(*at[uintptr](frame + in.pcOffset))) * prime
		}
	}
	return digest
}

// checkTimeAfter has the engine look at the time after that many calls and jumps. Any
// goroutine may call it, but a running engine now and then overwrites the number.
func (in *internals) checkTimeAfter(steps int32) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.countdown != nil {
		*in.countdown = steps
	}
}

// close must come before the engine's.
func (in *internals) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.countdown = nil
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
		*err = fmt.Errorf("this version of modernc.org/quickjs has no field %s; build with the one in mcpmoor's go.mod", path)
		return nil
	}
	return (*T)(v.Addr().UnsafePointer())
}
