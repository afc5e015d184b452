//go:build !unix

package transport

import "io"

// nonblockingWriter returns nil: pipes here cannot be written without waiting.
func nonblockingWriter(io.Writer) func([]byte) int { return nil }
