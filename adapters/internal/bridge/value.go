package bridge

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
)

// Value decodes valid JSON as encoding/json does, except that an integer too
// large for a float64 is an int64 or a uint64. A json.Number would not do: the
// providers' SDKs have encoders of their own, which take it for a string.
func Value(valid json.RawMessage) any {
	var v any
	decoder := json.NewDecoder(bytes.NewReader(valid))
	decoder.UseNumber()
	_ = decoder.Decode(&v) // It is valid.
	return withNumbers(v)
}

// MaxExactInteger is the largest integer that no other becomes as a float64.
const MaxExactInteger = 1<<53 - 1

func withNumbers(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = withNumbers(member)
		}
	case []any:
		for i, element := range v {
			v[i] = withNumbers(element)
		}
	case json.Number:
		return number(v.String())
	}
	return v
}

func number(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n < -MaxExactInteger {
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && n > MaxExactInteger {
		return n
	}
	f, _ := strconv.ParseFloat(text, 64)
	return max(-math.MaxFloat64, min(f, math.MaxFloat64)) // An infinity could not be encoded.
}
