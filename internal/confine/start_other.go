//go:build !linux || !(amd64 || arm64)

package confine

import (
	"context"
	"fmt"
	"runtime"
)

// Supported reports why this build can confine nothing.
func Supported() error {
	return fmt.Errorf("%w on %s/%s: it needs Linux on amd64 or arm64; run the host there, for instance in a virtual machine",
		ErrUnavailable, runtime.GOOS, runtime.GOARCH)
}

// Start refuses.
func Start(context.Context, *Spec) (*Process, error) { return nil, Supported() }

// ToComputing refuses.
func ToComputing() error { return Supported() }
