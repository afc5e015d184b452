package tooldef

import (
	"encoding/json"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/validate"
)

// outputSchema is compiled when the tool first returns structured content.
type outputSchema struct {
	raw      json.RawMessage
	once     sync.Once
	compiled *validate.Schema
}

// CheckOutput says how a result's structured content breaks the tool's outputSchema.
// It returns nil if either is absent.
func (d *Def) CheckOutput(structured json.RawMessage) error {
	o := d.output
	if o == nil || structured == nil {
		return nil
	}
	o.once.Do(func() { o.compiled = validate.Compile(o.raw) })
	err := o.compiled.Validate(structured)
	if err != nil && isEmptyList(structured) {
		return o.compiled.Validate(json.RawMessage("{}"))
	}
	return err
}
