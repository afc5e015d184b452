package rawjson

import (
	"encoding/json"
	"time"
)

// StringAt returns the string at a path, or "".
func StringAt(obj json.RawMessage, path ...string) string {
	s, _ := String(Get(obj, path...))
	return s
}

// BoolAt reports whether the value at a path is true.
func BoolAt(obj json.RawMessage, path ...string) bool {
	b, _ := Bool(Get(obj, path...))
	return b
}

// IntAt returns the number at a path, held between -1 and 2^30, or zero.
func IntAt(obj json.RawMessage, path ...string) int {
	return int(max(min(number(Get(obj, path...)), 1<<30), -1))
}

// Millis reads a number of milliseconds, up to a day. Anything else is zero.
func Millis(value json.RawMessage) time.Duration {
	return time.Duration(min(max(number(value), 0), 24*3600*1000) * float64(time.Millisecond))
}

func number(value json.RawMessage) (n float64) {
	if value == nil || json.Unmarshal(value, &n) != nil {
		return 0
	}
	return n
}
