package provider

import (
	"fmt"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// nameRules says which tools' names an API takes. The default naming suits them
// all, but a host can choose longer names, or names without a prefix.
type nameRules struct {
	maxBytes int
	// maxLocalBytes, if set, says that a namespace is sent apart from the name inside
	// it. Then maxBytes bounds the first, and this the second.
	maxLocalBytes int
	noDigitFirst  bool
}

func (r nameRules) check(tool *mcpruntime.Tool) error {
	name := tool.Name
	if r.maxLocalBytes > 0 && tool.Namespace != "" {
		if name = tool.Namespace; len(tool.LocalName) > r.maxLocalBytes {
			return nameTooLong(tool.LocalName, r.maxLocalBytes)
		}
	}
	switch {
	case len(name) > r.maxBytes:
		return nameTooLong(name, r.maxBytes)
	case r.noDigitFirst && name != "" && '0' <= name[0] && name[0] <= '9':
		return fmt.Errorf("the provider takes no name that starts with a digit, as %q does; give SessionOptions.Names a prefix", name)
	}
	return nil
}

func nameTooLong(name string, limit int) error {
	return fmt.Errorf("the name %q is longer than the %d bytes that the provider takes; lower the MaxLength of SessionOptions.Names", name, limit)
}
