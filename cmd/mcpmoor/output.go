package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// stream is stdout or stderr. A reader that has stopped reading cannot hold up
// an interrupt, and one that has gone ends the run.
type stream struct {
	ctx    context.Context
	w      io.Writer
	broken context.CancelCauseFunc // may be nil
}

func (s *stream) Write(p []byte) (int, error) {
	data := bytes.Clone(p) // the write may outlive this call
	n, err := interruptibly(s.ctx, func() (int, error) { return s.w.Write(data) })
	if err != nil && s.broken != nil {
		s.broken(err)
	}
	return n, err
}

// interruptibly runs I/O on a standard stream, which cannot be cancelled. If
// ctx ends first the I/O is left behind, for the process is about to exit.
func interruptibly[T any](ctx context.Context, do func() (T, error)) (zero T, _ error) {
	if ctx.Err() != nil {
		return zero, context.Cause(ctx)
	}
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := do()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}

// notef writes a message to standard error. Lines after the first are indented,
// so that a server's words cannot pass for another message.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintf(a.stderr, "mcpmoor: %s\n", hanging(fmt.Sprintf(format, args...)))
}

// printf writes one line to standard output, escaped.
func (a *app) printf(format string, args ...any) {
	fmt.Fprintln(a.stdout, termtext.Line(fmt.Sprintf(format, args...)))
}

// printText writes a server's text to standard output, escaped, as whole lines.
func (a *app) printText(text string) {
	if text != "" {
		fmt.Fprintln(a.stdout, strings.TrimSuffix(escape(text), "\n"))
	}
}

// escape makes lines of text safe for a terminal.
func escape(text string) string { return termtext.Escape(strings.ReplaceAll(text, "\r\n", "\n")) }

// hanging escapes text, and indents every line but the first.
func hanging(text string) string {
	return strings.ReplaceAll(strings.TrimRight(escape(text), "\n"), "\n", "\n    ")
}

// table aligns rows in columns, with every cell escaped.
func table(rows [][]string) string {
	var aligned, b strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = termtext.Line(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a strings.Builder never fails
	for line := range strings.Lines(aligned.String()) {
		b.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return b.String()
}

// printTable writes rows under a heading, or says on standard error that there are none.
func (a *app) printTable(what string, heading []string, rows [][]string) {
	if len(rows) == 0 {
		a.notef("no %s", what)
		return
	}
	fmt.Fprint(a.stdout, table(append([][]string{heading}, rows...)))
}

// summarize returns the first line of text, cut to a number of characters.
func summarize(text string, most int) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	runes := []rune(strings.TrimSpace(line))
	if len(runes) > most {
		return string(runes[:max(most-3, 0)]) + "..."
	}
	return string(runes)
}

// printJSON writes a value to standard output as one line.
func (a *app) printJSON(value any) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := a.stdout.Write(escapeJSON(b.Bytes()))
	return err
}

// escapeJSON respells valid JSON so that it is safe for a terminal and is valid
// UTF-8. JSON itself only demands escapes for the characters below a space.
func escapeJSON(data []byte) []byte {
	const del = 0x7f
	var out []byte
	copied := 0
	for i := 0; i < len(data); {
		if data[i] < del {
			i++
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if char := string(data[i : i+size]); termtext.Line(char) != char {
			out = append(out, data[copied:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			copied = i + size
		}
		i += size
	}
	if out == nil {
		return data
	}
	return append(out, data[copied:]...)
}

// orEmpty keeps a list from being written as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func indented(value json.RawMessage) string {
	var b bytes.Buffer
	_ = json.Indent(&b, value, "", "  ") // an absent value gives nothing
	return b.String()
}

func (a *app) printSection(heading, text string) {
	if text != "" {
		fmt.Fprintf(a.stdout, "\n%s:\n    %s\n", heading, hanging(text))
	}
}
