//go:build !linux || !(amd64 || arm64)

package confine

import "context"

// Start refuses.
func Start(context.Context, *Spec) (*Process, error) { return nil, Supported() }

// ToComputing refuses.
func ToComputing() error { return Supported() }

// MakeEmpty refuses, as Start does.
func MakeEmpty(string, bool) error { return Supported() }
