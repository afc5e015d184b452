package terminal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

func (d *dialog) showForm() {
	d.showQuestion()
	if len(d.req.Fields) == 0 {
		d.say("It is a custom form, with this schema:")
		d.quote(spell(d.req.Schema))
	}
}

func (d *dialog) form() elicitation.Response {
	d.showForm()
	fields := slices.Clone(d.req.Fields)
	if len(fields) == 0 {
		fields = []elicitation.Field{{Title: "The whole answer", Type: elicitation.FieldJSON, Required: true}}
	}
	d.say("Enter keeps a default or skips. Type /decline or /cancel at any point.")
	for range maxTries {
		content := json.RawMessage("{}")
		for i := range fields {
			f := &fields[i]
			value, quit := d.field(f, i+1, len(fields))
			if quit != "" {
				return elicitation.Response{Action: quit}
			}
			// When the form is edited, Enter keeps this answer.
			if f.Default = value; len(d.req.Fields) == 0 {
				content = value
			} else {
				content = rawjson.Set(content, f.Name, value)
			}
		}
		answer, err := d.req.Validate(elicitation.Response{Action: elicitation.Accept, Content: content})
		if err != nil {
			d.say("The form does not take those answers:")
			d.quote(err.Error())
			continue
		}
		d.showAnswers(fields)
		switch d.choose("Send them?", "", "yes", "edit", "no", "cancel") {
		case "yes":
			return answer
		case "cancel":
			return elicitation.Response{Action: elicitation.Cancel}
		case "edit":
		default:
			return elicitation.Response{Action: elicitation.Decline}
		}
	}
	d.err = cmp.Or(d.err, errNoUsableAnswer)
	return elicitation.Response{}
}

// showAnswers shortens nothing: the person is about to send all of it.
func (d *dialog) showAnswers(fields []elicitation.Field) {
	d.say("\nYour answers:")
	for _, f := range fields {
		if f.Default != nil {
			d.writeQuoted(wrap(termtext.Line(cmp.Or(f.Title, f.Name) + ": " + show(&f, f.Default))))
		}
	}
}

func (d *dialog) showField(f *elicitation.Field, n, of int) {
	d.say("\nField %d of %d (%s):", n, of, strings.Join(hints(f), ", "))
	d.quote(cmp.Or(f.Title, f.Name))
	d.quote(f.Description)
	for i, option := range f.Options {
		d.item(strconv.Itoa(i+1), cmp.Or(option.Title, spell(option.Value)))
	}
	d.item("Format", f.Format)
	d.item("Pattern", f.Pattern)
	d.item("Minimum", string(f.Minimum))
	d.item("Maximum", string(f.Maximum))
	if f.Default != nil {
		d.item("Default", show(f, f.Default))
	}
	if d.cut {
		d.say("Some text was shortened. Type /view to see all of it.")
	}
}

// field returns a valid value, which is nil for a skipped field, or the action that ends the form.
func (d *dialog) field(f *elicitation.Field, n, of int) (value json.RawMessage, quit elicitation.Action) {
	d.showField(f, n, of)
	for range maxTries {
		typed := d.ask("> ")
		switch word := strings.TrimSpace(typed); {
		case d.err != nil || word == "/cancel":
			return nil, elicitation.Cancel
		case word == "/decline":
			return nil, elicitation.Decline
		case word == "/view" && d.cut:
			d.cut, d.full = false, true
			d.showForm()
			d.showField(f, n, of)
			continue
		}
		value, err := parseValue(f, typed)
		if err == nil {
			err = f.Validate(value)
		}
		if err == nil {
			return value, ""
		}
		d.say("That does not fit:")
		d.quote(err.Error())
	}
	d.err = cmp.Or(d.err, errNoUsableAnswer)
	return nil, elicitation.Cancel
}

func hints(f *elicitation.Field) []string {
	kind := map[elicitation.FieldType]string{
		elicitation.FieldString:  "text",
		elicitation.FieldNumber:  "a number",
		elicitation.FieldInteger: "a whole number",
		elicitation.FieldBoolean: "yes or no",
		elicitation.FieldChoice:  "one option's number",
		elicitation.FieldChoices: "options' numbers with commas, or - for none",
	}[f.Type]
	out := []string{cmp.Or(kind, "JSON on one line"), "optional"}
	if f.Required {
		out[1] = "required"
	}
	if low := max(f.MinLength, f.MinItems); low > 0 {
		out = append(out, fmt.Sprint("at least ", low))
	}
	if high := max(f.MaxLength, f.MaxItems); high > 0 {
		out = append(out, fmt.Sprint("at most ", high))
	}
	if f.Type == elicitation.FieldString && len(out) > 2 {
		out[len(out)-1] += " characters"
	}
	if f.Format == "password" {
		out = append(out, "visible as you type")
	}
	return out
}

func show(f *elicitation.Field, value json.RawMessage) string {
	if f.Format == "password" {
		return "(hidden)"
	}
	// Options are listed by their titles, so a value alone would not say which is meant.
	chosen := []json.RawMessage{value}
	if f.Type == elicitation.FieldChoices {
		chosen = nil
		for item := range rawjson.Elements(value) {
			chosen = append(chosen, item)
		}
	}
	var titles []string
	for _, item := range chosen {
		i := slices.IndexFunc(f.Options, func(o elicitation.Option) bool { return rawjson.Equal(o.Value, item) })
		if i >= 0 && f.Options[i].Title != "" && f.Options[i].Title != strings.Trim(spell(item), `"`) {
			titles = append(titles, f.Options[i].Title)
		}
	}
	if len(titles) == 0 {
		return spell(value)
	}
	return spell(value) + " (" + strings.Join(titles, ", ") + ")"
}

// parseValue turns a typed line into JSON. An empty line is the default, which may be nil.
func parseValue(f *elicitation.Field, typed string) (json.RawMessage, error) {
	word := strings.TrimSpace(typed)
	switch {
	case word == "" && f.Default == nil && f.Required && f.Nullable:
		return json.RawMessage("null"), nil
	case word == "":
		return f.Default, nil
	}
	switch f.Type {
	case elicitation.FieldString:
		if word == `""` {
			typed = ""
		}
		return rawjson.Quote(typed), nil
	case elicitation.FieldNumber, elicitation.FieldInteger:
		number := json.RawMessage(strings.TrimPrefix(word, "+"))
		if !rawjson.IsNumber(number) || rawjson.Check(number, 1) != nil {
			return nil, errors.New("type a number, such as 12")
		}
		return rawjson.Canonical(number), nil
	case elicitation.FieldBoolean:
		switch strings.ToLower(word) {
		case "y", "yes", "true":
			return json.RawMessage("true"), nil
		case "n", "no", "false":
			return json.RawMessage("false"), nil
		}
		return nil, errors.New("type yes or no")
	case elicitation.FieldChoice:
		return pick(f.Options, word)
	case elicitation.FieldChoices:
		return pickSeveral(f.Options, word)
	}
	return json.RawMessage(word), rawjson.Check([]byte(word), 0)
}

// pick finds an option by its number, else its value, else its title.
func pick(options []elicitation.Option, word string) (json.RawMessage, error) {
	if n, err := strconv.Atoi(word); err == nil && n >= 1 && n <= len(options) {
		return options[n-1].Value, nil
	}
	i := slices.IndexFunc(options, func(o elicitation.Option) bool { return rawjson.Equal(o.Value, rawjson.Quote(word)) })
	if i < 0 {
		i = slices.IndexFunc(options, func(o elicitation.Option) bool { return word != "" && strings.EqualFold(o.Title, word) })
	}
	if i < 0 {
		return nil, fmt.Errorf("type a number from 1 to %d", len(options))
	}
	return options[i].Value, nil
}

func pickSeveral(options []elicitation.Option, typed string) (json.RawMessage, error) {
	if typed == "-" {
		return json.RawMessage("[]"), nil
	}
	var values []string
	for word := range strings.SplitSeq(typed, ",") {
		value, err := pick(options, strings.TrimSpace(word))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(values, string(value)) {
			values = append(values, string(value))
		}
	}
	return json.RawMessage("[" + strings.Join(values, ",") + "]"), nil
}
