package elicitation

import (
	"encoding/json"
	"errors"
	"net/mail"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/validate"
)

// FieldType says what a field holds.
type FieldType string

// The types of field.
const (
	FieldString  FieldType = "string"
	FieldNumber  FieldType = "number"
	FieldInteger FieldType = "integer"
	FieldBoolean FieldType = "boolean"
	FieldChoice  FieldType = "choice"  // one of Options
	FieldChoices FieldType = "choices" // an array of Options
	FieldJSON    FieldType = "json"    // outside the standard's flat types: whatever the form's schema allows
)

// A Field is one input of a form. A limit that is zero or empty does not apply.
type Field struct {
	// Name is the field's key in the answer's content.
	Name string
	// Title and Description are for people, and may be empty.
	Title, Description string
	// Type is what the field holds. Empty means FieldJSON.
	Type FieldType
	// Required fields need a value, which may be the default.
	Required bool
	// Nullable fields take null as a value. Elsewhere null means no answer.
	Nullable bool
	// Default stands in for a missing answer. Parse leaves it nil if the
	// server gave none, or one that the field would refuse.
	Default json.RawMessage
	// Options are the values of a FieldChoice or FieldChoices.
	Options []Option

	// Format is checked when it is "email", "uri", "date" or "date-time". Any other is a hint.
	Format string
	// Pattern is a regular expression for a string. One that Go cannot compile is left to the server.
	Pattern string
	// MinLength and MaxLength count a string's characters.
	MinLength, MaxLength int
	// MinItems and MaxItems count the chosen options.
	MinItems, MaxItems int
	// Minimum and Maximum bound a number, inclusively.
	Minimum, Maximum json.Number
}

// An Option is one value to choose.
type Option struct {
	// Value is the JSON that answers with this option.
	Value json.RawMessage
	// Title is what to show. Parse falls back on the value's own text.
	Title string
}

// Validate reports why value cannot fill the field. An empty value is no answer.
func (f *Field) Validate(value json.RawMessage) error {
	switch {
	case len(value) == 0 && f.Required:
		return errors.New("an answer is required")
	case len(value) == 0 || f.Nullable && rawjson.IsNull(value):
		return nil
	}
	if err := validate.Compile(f.schema()).Validate(value); err != nil {
		return err
	}
	if s, ok := rawjson.String(value); ok && f.Type == FieldString {
		return checkFormat(f.Format, s)
	}
	return nil
}

func (f *Field) schema() json.RawMessage {
	var out, items objectWriter
	switch f.Type {
	case FieldString, FieldNumber, FieldInteger, FieldBoolean:
		out.add("type", rawjson.Quote(string(f.Type)))
	case FieldChoice:
		out.add("enum", f.optionValues())
	case FieldChoices:
		items.add("enum", f.optionValues())
		out.add("type", rawjson.Quote("array"))
		out.add("items", items.close())
		out.add("uniqueItems", []byte("true"))
	}
	if f.Pattern != "" {
		out.add("pattern", rawjson.Quote(f.Pattern))
	}
	out.add("minimum", compact([]byte(f.Minimum)))
	out.add("maximum", compact([]byte(f.Maximum)))
	for key, n := range map[string]int{"minLength": f.MinLength, "maxLength": f.MaxLength, "minItems": f.MinItems, "maxItems": f.MaxItems} {
		if n > 0 {
			out.add(key, []byte(strconv.Itoa(n)))
		}
	}
	return out.close()
}

func (f *Field) optionValues() []byte {
	var values []string
	for _, option := range f.Options {
		if value := compact(option.Value); value != nil {
			values = append(values, string(value))
		}
	}
	return []byte("[" + strings.Join(values, ",") + "]")
}

func checkFormat(format, s string) error {
	switch format {
	case "email":
		if address, err := mail.ParseAddress(s); err != nil || address.Address != s {
			return errors.New("must be an email address, such as ada@example.com")
		}
	case "uri":
		if u, err := url.Parse(s); err != nil || !u.IsAbs() || strings.ContainsFunc(s, unicode.IsSpace) {
			return errors.New("must be an absolute URI, such as https://example.com/")
		}
	case "date":
		if _, err := time.Parse(time.DateOnly, s); err != nil {
			return errors.New("must be a date, such as 2026-01-31")
		}
	case "date-time":
		if _, err := time.Parse(time.RFC3339, strings.ToUpper(s)); err != nil {
			return errors.New("must be a date and time, such as 2026-01-31T09:30:00Z")
		}
	}
	return nil
}
