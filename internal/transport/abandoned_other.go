//go:build !linux

package transport

import "io"

// abandonedBytes returns 0: a pipe's writer cannot tell what is left in it here.
func abandonedBytes(io.Writer) int { return 0 }
