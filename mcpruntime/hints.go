package mcpruntime

import (
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// hint is an annotation that may be missing.
type hint uint8

const (
	hintUnset hint = iota
	hintTrue
	hintFalse
)

// hints are the annotations that approval depends on.
type hints struct{ readOnly, destructive, openWorld hint }

// readHints treats a value that is not a boolean as missing, except that a
// garbled destructiveHint counts as true: it must not let a tool through.
func readHints(annotations json.RawMessage) hints {
	var h hints
	for key, value := range rawjson.Members(annotations) {
		switch key {
		case "readOnlyHint":
			h.readOnly = readHint(value, hintUnset)
		case "destructiveHint":
			h.destructive = readHint(value, hintTrue)
		case "openWorldHint":
			h.openWorld = readHint(value, hintUnset)
		}
	}
	return h
}

func readHint(value json.RawMessage, garbled hint) hint {
	switch b, ok := rawjson.Bool(value); {
	case rawjson.IsNull(value):
		return hintUnset
	case !ok:
		return garbled
	case b:
		return hintTrue
	}
	return hintFalse
}

// onlyReads is false for a tool that claims to be destructive as well.
func (h hints) onlyReads() bool { return h.readOnly == hintTrue && h.destructive != hintTrue }
