package config

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// A backslash escapes only a space or a quote: in a Windows path it is itself.
const wordPart = `"(?:\\"|[^"])*"|'[^']*'|\\[ "']`

var (
	commandWord = regexp.MustCompile(`(?:` + wordPart + `|[^\s"'])+`)
	quotedPart  = regexp.MustCompile(wordPart)
)

// splitCommandLine splits at spaces outside quotes, and removes the quotes.
func splitCommandLine(line string) ([]string, error) {
	if strings.TrimSpace(commandWord.ReplaceAllString(line, "")) != "" {
		return nil, errors.New("has a quote that is never closed")
	}
	words := commandWord.FindAllString(line, -1)
	for i, word := range words {
		words[i] = quotedPart.ReplaceAllStringFunc(word, func(part string) string {
			if part[0] == '\\' {
				return part[1:]
			}
			return strings.ReplaceAll(part[1:len(part)-1], `\"`, `"`)
		})
	}
	return words, nil
}

// splitCommand reads a command that is not itself a program as a program and its
// first arguments, as Cursor does. It splits the text as written, so that a
// variable's value stays one word.
func (t *transport) splitCommand(v *configdoc.Value) error {
	if !v.Is(configdoc.String) || !strings.ContainsAny(strings.TrimSpace(v.Text), " \t\"") || t.isProgram(t.stdio.Command) {
		return nil
	}
	words, err := splitCommandLine(v.Text)
	if err != nil {
		return err
	}
	whole := t.stdio
	t.stdio.Args = nil
	err = t.readCommand(configdoc.NewList(words))
	t.stdio.Args = append(t.stdio.Args, whole.Args...)
	// Neither reading names a file, so the error should have the path as it was written.
	if first := t.stdio.Command; strings.ContainsAny(first, `/\`) && strings.HasPrefix(whole.Command, first+" ") && !t.isProgram(first) {
		t.stdio = whole
	}
	return err
}

// isProgram reports whether a command names a file, directly or on the PATH.
func (t *transport) isProgram(command string) bool {
	dirs := []string{under(t.opts.Env.Dir, t.stdio.Dir)}
	if filepath.Base(command) == command {
		path, ok := t.stdio.Env["PATH"]
		if !ok {
			path, _ = t.opts.Env.lookup("PATH")
		}
		dirs = filepath.SplitList(path)
	}
	for _, dir := range dirs {
		file := absolute(dir, command)
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return true
		}
		if _, err := exec.LookPath(file); err == nil { // On Windows it adds an extension.
			return true
		}
	}
	return false
}
