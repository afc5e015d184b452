package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const (
	bar          = "  | "
	width        = 74 // columns after the bar
	previewLines = 20
	maxTries     = 10
)

var errNoUsableAnswer = errors.New("too many answers in a row could not be used")

// A dialog is the asking of one question. After an error it writes and reads
// nothing more, and whatever it returns is thrown away.
type dialog struct {
	p    *Prompter
	ctx  context.Context
	req  *elicitation.Request
	err  error
	text strings.Builder // not yet shown: it goes out in one piece with the next prompt
	cut  bool            // some text was shortened
	full bool            // the person asked to see all of it
}

// say writes a line of our own. Its arguments must not come from a server.
func (d *dialog) say(format string, args ...any) { d.write(fmt.Sprintf(format, args...) + "\n") }

func (d *dialog) write(s string) {
	if d.err == nil {
		d.text.WriteString(s)
	}
}

// unshown returns what was written since the last prompt.
func (d *dialog) unshown() string {
	defer d.text.Reset()
	return d.text.String()
}

// quote writes untrusted text behind the bar, shortened if it is long.
func (d *dialog) quote(text string) {
	lines := wrap(text)
	hidden := len(lines) - previewLines
	if d.full || hidden <= 0 {
		d.writeQuoted(lines)
		return
	}
	d.cut = true
	d.writeQuoted(lines[:previewLines])
	d.say("  (%d more lines)", hidden)
}

func (d *dialog) writeQuoted(lines []string) {
	if len(lines) > 0 {
		d.write(bar + strings.Join(lines, "\n"+bar) + "\n")
	}
}

// item quotes one labelled value, unless it is empty. It cannot fake another item.
func (d *dialog) item(label, value string) {
	if value != "" {
		d.quote(termtext.Line(label + ": " + value))
	}
}

// wrap escapes text and breaks it into lines, so that the terminal's own
// wrapping cannot carry any of it to the left margin.
func wrap(text string) (lines []string) {
	text = termtext.Escape(strings.ReplaceAll(text, "\r\n", "\n"))
	for rest := range strings.Lines(strings.ReplaceAll(text, "\t", "    ")) {
		rest = strings.TrimSuffix(rest, "\n")
		for indent := ""; ; indent = "  " {
			n := fit(rest, width-len(indent))
			lines = append(lines, indent+rest[:n])
			if rest = rest[n:]; rest == "" {
				break
			}
		}
	}
	return lines
}

// fit returns how many bytes of s go on one line, ending at a space if one is near.
func fit(s string, columns int) int {
	for i, r := range s {
		if columns--; r >= 0x1100 {
			columns-- // It may be a wide character.
		}
		if columns < 0 {
			if space := strings.LastIndexByte(s[:i], ' '); space > i/2 {
				return space + 1
			}
			return i
		}
	}
	return len(s)
}

func (d *dialog) ask(prompt string) (answer string) {
	if d.write(prompt); d.err == nil {
		answer, d.err = d.p.ask(d.ctx, d.unshown(), "(The question above is still open.) "+prompt)
	}
	return answer
}

// choose asks until one of the words, or its initial, is typed. An empty line
// picks byDefault, if there is one.
func (d *dialog) choose(question, byDefault string, words ...string) string {
	var labels []string
	for _, word := range words {
		label := "[" + word[:1] + "]" + word[1:]
		if word == byDefault {
			label += " (default)"
		}
		labels = append(labels, label)
	}
	for range maxTries {
		answer := strings.ToLower(strings.TrimSpace(d.ask(question + " " + strings.Join(labels, ", ") + ": ")))
		if d.err != nil || answer == "" && byDefault != "" {
			return byDefault
		}
		for _, word := range words {
			if answer == word || answer == word[:1] {
				return word
			}
		}
		d.say("Type one of the letters in brackets.")
	}
	d.err = errNoUsableAnswer
	return ""
}
