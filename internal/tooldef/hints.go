package tooldef

import (
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Hint is an annotation that may be missing.
type Hint uint8

// The values of a Hint.
const (
	Unset Hint = iota
	True
	False
)

// Hints are the annotations that approval depends on.
type Hints struct{ ReadOnly, Destructive, OpenWorld Hint }

// readHints treats a value that is not a boolean as missing, except that a
// garbled destructiveHint counts as true: it must not let a tool through.
func readHints(annotations json.RawMessage) Hints {
	var h Hints
	for key, value := range rawjson.Members(annotations) {
		switch key {
		case "readOnlyHint":
			h.ReadOnly = readHint(value, Unset)
		case "destructiveHint":
			h.Destructive = readHint(value, True)
		case "openWorldHint":
			h.OpenWorld = readHint(value, Unset)
		}
	}
	return h
}

func readHint(value json.RawMessage, garbled Hint) Hint {
	switch b, ok := rawjson.Bool(value); {
	case rawjson.IsNull(value):
		return Unset
	case !ok:
		return garbled
	case b:
		return True
	}
	return False
}

// OnlyReads is false for a tool that claims to be destructive as well.
func (h Hints) OnlyReads() bool { return h.ReadOnly == True && h.Destructive != True }
