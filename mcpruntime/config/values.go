package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// The errors in this file continue a sentence that starts with the key. None
// quotes the value.

func mustBe(want string, v *configdoc.Value) error {
	return fmt.Errorf("must be %s, not %s", want, v.Kind)
}

func asString(v *configdoc.Value) (string, error) {
	if !v.Scalar() {
		return "", mustBe("a string", v)
	}
	return v.Text, nil
}

func asBool(v *configdoc.Value) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(v.Text)) {
	case "true", "1":
		return true, nil
	case "false", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func asPositive(v *configdoc.Value) (float64, error) {
	text := strings.TrimSpace(v.Text)
	n, err := strconv.ParseFloat(text, 64)
	if whole, wholeErr := strconv.ParseInt(text, 0, 64); err != nil && wholeErr == nil {
		n, err = float64(whole), nil // TOML's 0x, 0o and 0b
	}
	if err != nil || math.IsNaN(n) || n <= 0 {
		return 0, errors.New("must be a number above zero")
	}
	return n, nil
}

func asDuration(v *configdoc.Value, unit time.Duration) (time.Duration, error) {
	// People write a row of nines for "never", which must not overflow.
	const longest = 10 * 365 * 24 * time.Hour
	n, err := asPositive(v)
	if err != nil {
		return 0, err
	}
	return max(time.Duration(math.Round(min(n*float64(unit), float64(longest)))), 1), nil
}

func durationIn(unit time.Duration) func(*configdoc.Value) (time.Duration, error) {
	return func(v *configdoc.Value) (time.Duration, error) { return asDuration(v, unit) }
}

func asPort(v *configdoc.Value) (int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(v.Text), 10, 16)
	if err != nil {
		return 0, errors.New("must be a port number, up to 65535")
	}
	return int(port), nil
}

// asList never returns nil for an empty list, which means "none" in a filter.
func asList(v *configdoc.Value) ([]string, error) {
	if !v.Is(configdoc.List) {
		return nil, mustBe("a list of strings", v)
	}
	list := make([]string, len(v.Items))
	for i, item := range v.Items {
		if !item.Scalar() {
			return nil, fmt.Errorf("must be a list of strings, but item %d is %s", i+1, item.Kind)
		}
		list[i] = item.Text
	}
	return list, nil
}

// asNames also takes one string of names between commas or spaces.
func asNames(v *configdoc.Value) ([]string, error) {
	if v.Is(configdoc.String) {
		return append([]string{}, strings.FieldsFunc(v.Text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...), nil
	}
	names, err := asList(v)
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names, err
}

func asChoice[T ~string](v *configdoc.Value, choices ...T) (T, error) {
	if choice := T(strings.ToLower(strings.TrimSpace(v.Text))); slices.Contains(choices, choice) {
		return choice, nil
	}
	return "", fmt.Errorf("must be one of %q", choices)
}

func asMode(v *configdoc.Value) (mcpruntime.ApprovalMode, error) {
	return asChoice(v, mcpruntime.ApprovalAuto, mcpruntime.ApprovalPrompt, mcpruntime.ApprovalWrites, mcpruntime.ApprovalApprove)
}

// isOff reports whether a value is false or holds nothing.
func isOff(v *configdoc.Value) bool {
	if on, err := asBool(v); err == nil {
		return !on
	}
	return v.Text == "" && len(v.Items) == 0 && len(v.Members) == 0
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold drops the differences between snake_case, camelCase and their kin.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

// likely returns the known key that an unknown one was probably meant to be, or "".
func likely(key string, known []string) string {
	const longestKey = 64
	if len(key) > longestKey {
		return ""
	}
	best, bestDistance := "", math.MaxInt
	for _, candidate := range known {
		a, b := fold(key), fold(candidate)
		distance := levenshtein.ComputeDistance(a, b)
		allowed := min(max(len(b)/4, 1), 3)
		if sorted(a) == sorted(b) { // Two swapped letters count as two edits.
			allowed = max(allowed, 2)
		}
		if distance <= allowed && distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

func sorted(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }

// didYouMean returns the end of a message about an unknown key.
func didYouMean(guess string) string {
	if guess == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", guess)
}
