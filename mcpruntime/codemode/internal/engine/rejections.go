//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"reflect"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
	"modernc.org/quickjs"
)

// trackRejections has the engine tell the prelude of rejected promises that have no
// handler. JavaScript cannot see those, and package quickjs does not offer the engine's
// hook, so it is set in the C library. With a version whose VM has no cContext, they go
// unreported.
func trackRejections(vm *quickjs.VM) {
	cContext := reflect.ValueOf(vm).Elem().FieldByName("cContext")
	if cContext.Kind() != reflect.Uintptr {
		return
	}
	tls := libc.NewTLS()
	defer tls.Close()
	tracker := onRejection // The library takes a Go function value for a C function pointer.
	lib.XJS_SetHostPromiseRejectionTracker(tls, lib.XJS_GetRuntime(tls, uintptr(cContext.Uint())), *(*uintptr)(unsafe.Pointer(&tracker)), 0)
}

// onRejection is a JSHostPromiseRejectionTracker that calls the prelude's hostRejection.
func onRejection(tls *libc.TLS, ctx uintptr, promise, reason lib.TJSValue, handled int32, _ uintptr) {
	type frame struct {
		args [2]lib.TJSValue
		name [len("hostRejection") + 1]byte
	}
	const size = int(unsafe.Sizeof(frame{}))
	memory := tls.Alloc(size)
	defer tls.Free(size)
	f := (*frame)(unsafe.Pointer(&libc.GoBytes(memory, size)[0]))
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
