package mcptest

import (
	"crypto/rand"
	"testing"
)

// A contractPart checks one side of a store through two handles on it, under a
// name, such as a tenant, that nothing else uses.
type contractPart[Handle any] struct {
	name string
	run  func(a, b Handle, name string)
}

func runParts[Handle any](t *testing.T, open func(*testing.T) Handle, parts []contractPart[Handle]) {
	for _, part := range parts {
		t.Run(part.name, func(t *testing.T) { part.run(open(t), open(t), "contract-"+rand.Text()) })
	}
}

// confusable returns names that a careless path, key or pattern would confuse.
func confusable(base string) []string {
	return []string{base, base + "A", base + "a", base + " ", base + ":", base + "/", base + "/.", base + "*", base + "?", base + "\x00", base + "é"}
}
