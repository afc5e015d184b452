//go:build !linux

package workers

import "io"

func blocking(r io.Reader) io.ReadCloser { return io.NopCloser(r) }
