package configdoc

import (
	"regexp"
	"strings"
)

var (
	assignment    = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*[=:]`)
	inlineComment = regexp.MustCompile(`[ \t]#.*`)
	envEscapes    = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\"`, `"`, `\\`, `\`)
)

// ParseEnv reads a .env file: NAME=value lines, with optional "export", quotes
// and comments. A quoted value may span lines. Values are literal: a "$" in a
// password stays, where the usual libraries would drop what follows it.
func ParseEnv(data []byte) (map[string]string, error) {
	text, _, err := Decode(data)
	if err != nil {
		return nil, err
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	vars := map[string]string{}
	for rest := text; rest != ""; {
		offset := len(text) - len(rest)
		line, after, _ := strings.Cut(rest, "\n")
		if isComment(line) {
			rest = after
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			return nil, &Error{indexLines(text).at(offset), "expected NAME=value"}
		}
		var ok bool
		if vars[match[1]], rest, ok = envValue(rest[len(match[0]):]); !ok {
			return nil, &Error{indexLines(text).at(offset), "the quotes around the value of " + match[1] + " do not match"}
		}
	}
	return vars, nil
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// envValue reads the value at the start of text, and the rest of its last line.
func envValue(text string) (value, rest string, ok bool) {
	quoted := strings.TrimLeft(text, " \t")
	if quoted == "" || !strings.ContainsAny(quoted[:1], "\"'`") {
		line, rest, _ := strings.Cut(text, "\n")
		return strings.TrimSpace(inlineComment.ReplaceAllString(line, "")), rest, true
	}
	mark := quoted[0]
	for i := 1; i < len(quoted); i++ {
		switch {
		case mark == '"' && quoted[i] == '\\':
			i++
		case quoted[i] == mark:
			if value = quoted[1:i]; mark == '"' {
				value = envEscapes.Replace(value)
			}
			tail, rest, _ := strings.Cut(quoted[i+1:], "\n")
			return value, rest, isComment(tail)
		}
	}
	return "", "", false
}
