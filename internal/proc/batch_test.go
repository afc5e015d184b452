package proc

import (
	"slices"
	"strings"
	"testing"
)

const batchStart = `cmd.exe /d /e:on /v:off /s /c "`

func TestIsBatch(t *testing.T) {
	for path, want := range map[string]bool{`C:\npx.cmd`: true, `a.BAT`: true, `a.cmd. .`: true, `a.cmd.exe`: false, `cmd`: false} {
		if isBatch(path) != want {
			t.Errorf("isBatch(%q) = %v", path, !want)
		}
	}
}

func TestBatchLine(t *testing.T) {
	for arg, want := range map[string]string{
		"@scope/pkg@1.2": `@scope/pkg@1.2`,
		"":               `""`,
		"a b":            `"a b"`,
		"--k=v":          `"--k=v"`,
		`a"&echo b`:      `"a""&echo b"`,
		`C:\my dir\`:     `"C:\my dir\\"`,
		`a\"b`:           `"a\\""b"`,
		"%PATH%":         `"%%cd:~,%PATH%%cd:~,%"`,
		"a^|<>(!)":       `"a^|<>(!)"`,
	} {
		got, err := batchLine(`C:\Program Files\npx.cmd`, []string{arg})
		if want = batchStart + `"C:\Program Files\npx.cmd" ` + want + `"`; got != want {
			t.Errorf("argument %q: got %s, %v; want %s", arg, got, err, want)
		}
	}
	for _, arg := range []string{"s3cret\nb", "s3cret\r", "s3cret\x00", strings.Repeat("s3cret", 1400)} {
		if _, err := batchLine("a.cmd", []string{arg}); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("argument %.20q: %v; want a refusal that does not quote it", arg, err)
		}
	}
	if _, err := batchLine(`a".cmd`, nil); err == nil {
		t.Error("a quotation mark in the path was accepted")
	}
}

// splitLikeC splits a command line by the rules of Microsoft's C runtime.
func splitLikeC(line string) (args []string) {
	for line != "" {
		var arg []byte
		for quoted := false; line != "" && (quoted || line[0] != ' '); line = line[1:] {
			switch rest := strings.TrimLeft(line, `\`); {
			case rest == "" || rest[0] != '"':
				arg = append(arg, line[0])
			case line[0] == '\\': // a pair is one backslash, and a last one escapes the quotation mark
				line = line[1:]
				arg = append(arg, line[0])
			case quoted && strings.HasPrefix(line, `""`):
				arg, line = append(arg, '"'), line[1:]
			default:
				quoted = !quoted
			}
		}
		args, line = append(args, string(arg)), strings.TrimPrefix(line, " ")
	}
	return args
}

// FuzzBatchLine checks the line against a model of cmd.exe and the C runtime.
func FuzzBatchLine(f *testing.F) {
	f.Add(`a"&b`, `c\`)
	f.Add(`%x%`, `\\"" ^|`)
	f.Add(``, `%%cd:~,%`)
	f.Fuzz(func(t *testing.T, a, b string) {
		line, err := batchLine("s.cmd", []string{a, b})
		if err != nil {
			return
		}
		pieces := strings.Split(line[len(batchStart):len(line)-1], "%%cd:~,%")
		if strings.Contains(strings.Join(pieces, ""), "%") {
			t.Fatalf("%s has a bare percent sign", line)
		}
		line = strings.Join(pieces, "%")
		for i, part := range strings.Split(line, `"`) {
			if i%2 == 0 && strings.ContainsAny(part, "&|<>^()%!") {
				t.Fatalf("%s has %q outside quotes", line, part)
			}
		}
		if got, want := splitLikeC(line), []string{"s.cmd", a, b}; !slices.Equal(got, want) {
			t.Fatalf("%s gives %q, want %q", line, got, want)
		}
	})
}
