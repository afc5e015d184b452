package proc

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
)

// maxBatchLine is the longest command line that cmd.exe takes, in UTF-16 units.
const maxBatchLine = 8191

// isBatch reports whether Windows would hand path to cmd.exe. It ignores
// trailing dots and spaces, as Windows does.
func isBatch(path string) bool {
	path = strings.ToLower(strings.TrimRight(path, ". "))
	return strings.HasSuffix(path, ".cmd") || strings.HasSuffix(path, ".bat")
}

// batchLine returns the command line on which cmd.exe runs script with args as
// plain text. cmd.exe does not follow the quoting rules that os/exec uses: with
// those, an argument holding `"&` starts a second command.
func batchLine(script string, args []string) (string, error) {
	if strings.ContainsAny(script, "\"\r\n\x00") {
		return "", errors.New("a batch file's path cannot hold a quotation mark or a line break")
	}
	// /d skips AutoRun commands, /v:off makes ! ordinary, /e:on enables the
	// substring syntax that quoteBatch uses, and /s strips just the outer quotes.
	var b strings.Builder
	b.WriteString(`cmd.exe /d /e:on /v:off /s /c "`)
	quoteBatch(&b, script)
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", fmt.Errorf("argument %d holds a line break or NUL, which cannot be passed to the batch file %q", i+1, script)
		}
		b.WriteByte(' ')
		if arg != "" && strings.TrimLeft(arg, batchSafe) == "" {
			b.WriteString(arg) // scripts often compare %1 with a bare word
		} else {
			quoteBatch(&b, arg)
		}
	}
	b.WriteByte('"')
	if len(utf16.Encode([]rune(b.String()))) > maxBatchLine {
		return "", fmt.Errorf("the arguments of the batch file %q exceed the %d characters that cmd.exe takes", script, maxBatchLine)
	}
	return b.String(), nil
}

const batchSafe = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_./:@+`

// quoteBatch writes s in quotes that nothing in s can end. A quotation mark is
// doubled, as are backslashes before one. A percent sign is followed by an empty
// substring of the variable cd, so that it cannot begin a variable's name.
func quoteBatch(b *strings.Builder, s string) {
	b.WriteByte('"')
	slashes := 0
	for _, c := range []byte(s) {
		switch c {
		case '%':
			b.WriteString("%%cd:~,%")
		case '"':
			b.WriteString(strings.Repeat(`\`, slashes) + `""`)
		default:
			b.WriteByte(c)
		}
		if slashes++; c != '\\' {
			slashes = 0
		}
	}
	b.WriteString(strings.Repeat(`\`, slashes))
	b.WriteByte('"')
}
