//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"regexp"
	"strings"
)

const comments = `(?:\s|//[^\n]*|/\*(?:[^*]|\*+[^*/])*\*+/)*`

var (
	fenced        = regexp.MustCompile("(?s)^(\\s*)(?:```+|~~~+)(?:[\\w-]*[ \t\r]*(\n)|(?:js|javascript) )?(.*?)(?:```+|~~~+)\\s*$")
	fencedInProse = regexp.MustCompile("(?s)^(.*?)```[\\w-]*[ \t\r]*(\n.*\n)[ \t]*```")
	export        = regexp.MustCompile(`(?m)^[ \t]*export[ \t]+(?:default\b)?`)
	onlyComments  = regexp.MustCompile(`^(?:;|` + comments + `)*$`)
	leading       = regexp.MustCompile(`^` + comments)
	terminator    = regexp.MustCompile(`;+` + comments + `$`)
	notAValue     = regexp.MustCompile(`^(?:return|throw|if|for|do|try|switch|const|let|var|class)\b`)
	declaration   = regexp.MustCompile(`^(?:(?:async\s+)?function\s+([\w$]+)|(?:const|let|var)\s+([\w$]+)\s*=\s*(?:async\b|function\b|\([^()]*\)\s*=>))`)
	literal       = regexp.MustCompile(`^\(?\s*(?:async\b|function\b|\([^()]*\)\s*=>)`)
)

// maxAttempts bounds the compiling that is spent on finding the last statement.
const maxAttempts = 64

// asFunction returns the source of an async function that does what a model meant by
// its code. That should be a function's body, but may be in a fence, or be a function,
// or end in an expression whose value is wanted. Each line keeps its number.
//
// The engine exposes no parser, so what the code is made of is found by asking
// whether parts of it compile.
func asFunction(code string, compiles func(source string) bool) string {
	isBody := func(body string) bool { return compiles(wrap(body)) }
	code = strings.TrimPrefix(code, "\uFEFF")
	if m := fenced.FindStringSubmatch(code); m != nil {
		code = m[1] + m[2] + m[3]
	} else if m := fencedInProse.FindStringSubmatch(code); m != nil && strings.Count(code, "```") == 2 && !isBody(code) {
		code = strings.Repeat("\n", strings.Count(m[1], "\n")) + m[2]
	}
	if all := export.FindAllStringIndex(code, -1); all != nil && !isBody(code) {
		last := all[len(all)-1]
		code = export.ReplaceAllString(code[:last[0]], "") + ";" + code[last[1]:]
	}
	attempts, end := 0, len(code) // Only comments follow end.
	for at := len(code) - 1; at >= 0 && attempts < maxAttempts; at-- {
		if at > 0 && !strings.ContainsRune("\n;}", rune(code[at-1])) {
			continue
		}
		before, last := code[:at], code[at:]
		if onlyComments.MatchString(code[at:end]) {
			end = at
			continue
		}
		if start := len(leading.FindString(last)); start > 0 {
			before, last = code[:at+start], code[at+start:]
		}
		if strings.ContainsRune(")]},.?:", rune(last[0])) {
			continue
		}
		attempts++
		// After an expression these go on with it, and after a statement they begin the next.
		if at > 0 && (!isBody(before) || strings.ContainsRune("([`+-/", rune(last[0])) && isBody(before+"\n.x")) {
			continue
		}
		for _, body := range returning(before, last) {
			if isBody(body) {
				return wrap(body)
			}
		}
		if notAValue.MatchString(last) && !strings.Contains(code[strings.LastIndexByte(before, '\n')+1:at], "//") {
			break
		}
	}
	return wrap(code)
}

// returning lists the ways to make a last statement give the script's value.
func returning(before, last string) (bodies []string) {
	if m := declaration.FindStringSubmatch(last); m != nil {
		// Among other statements, it may be a helper that is not meant to run.
		name := m[1] + m[2]
		if onlyComments.MatchString(before) || name == "main" && !regexp.MustCompile(`\bmain\s*[(),]`).MatchString(before) {
			// The comment keeps markLines from this line, which is not the model's.
			return []string{before + last + "\n;return /**/ " + name + "(tools)"}
		}
		return []string{before + last}
	}
	if notAValue.MatchString(last) {
		return nil
	}
	use := ""
	if literal.MatchString(last) {
		use = "(f => typeof f === 'function' ? f(tools) : f)"
	}
	for _, expression := range []string{last, terminator.ReplaceAllString(last, "")} {
		bodies = append(bodies, before+";return "+use+"("+expression+"\n)")
	}
	return bodies
}

func wrap(body string) string { return "(async function (" + lineMarker + ") {" + body + "\n})" }
