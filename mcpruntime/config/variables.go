package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// maxExpansion bounds what one entry's variables, or a file that it names, hold.
const maxExpansion = 1 << 20

// syntax is a set of ways to write a variable.
type syntax uint

const (
	braced   syntax = 1 << iota // ${V}, ${V:-default}
	bare                        // $V, and %V% on Windows
	prefixed                    // ${env:V}
	editor                      // ${workspaceFolder} and the like
	inputs                      // ${input:id}
	files                       // ${file:path}
	curly                       // {env:V}, {file:path}
	shell                       // $(echo $V) and ${V:?message}; any other $(command) is refused
	declared                    // ${V} and $V, of the variables that the entry itself lists
	secrets                     // ${{ secrets.V }}
	perUser                     // {{V}}, which is refused
)

var (
	// reference matches a variable of any dialect. A default may hold another.
	reference = regexp.MustCompile(`\$\{(?:[^{}]|\{[^{}]*\})*\}|\{(?:env|file):[^{}]*\}|\$[A-Za-z_]\w*|%[A-Za-z_]\w*%`)
	// placeholder matches what is surely a variable, and not part of a password.
	placeholder = regexp.MustCompile(`\$\{|\{(?:env|file):|(?:^|[\s=])(?:\$(?:env:)?[A-Z_][A-Z0-9_]*|%[A-Z_][A-Z0-9_]{2,}%)(?:$|[\s&])`)
	// plainName matches what a shell can set, and so is unlikely to be a secret.
	plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// shellForm matches the uses of a shell that only stand for a variable.
	shellForm       = regexp.MustCompile(`\$\(echo +"?\$\{?(\w+)\}?"?\)|\$\{(\w+):\?[^{}]*\}`)
	secretReference = regexp.MustCompile(`^\$\{\{\s*secrets\.([\w.-]+)\s*\}\}$`)
	userPlaceholder = regexp.MustCompile(`\{\{\w+\}\}`)
	variableName    = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
)

// errLiteral says that a reference is plain text in this dialect.
var errLiteral = errors.New("not a variable")

// unresolved is a failure that lies in the environment, not in the file.
type unresolved struct{ error }

func (u unresolved) Unwrap() error { return u.error }

func unresolvedf(format string, args ...any) error { return unresolved{fmt.Errorf(format, args...)} }

func (e *entry) has(s syntax) bool { return dialects[e.src.dialect].syntax&s != 0 }

// substitute replaces each variable in s once: a value is never scanned again.
// literal is the rest of s, with the text of any default that was used.
func (e *entry) substitute(s string) (result, literal string, err error) {
	if e.has(shell) {
		if s = shellForm.ReplaceAllString(s, "$${$1$2}"); strings.Contains(s, "$(") {
			return "", "", errors.New("holds a $(command), which is not run; put its output in a variable, or use http_headers_helper")
		}
	}
	if e.has(perUser) && userPlaceholder.MatchString(s) {
		return "", "", unresolvedf("needs %s, which only LibreChat can fill in", userPlaceholder.FindString(s))
	}
	var out, rest strings.Builder
	from := 0
	for _, at := range reference.FindAllStringIndex(s, -1) {
		value, fallback, err := e.resolve(s[at[0]:at[1]])
		if errors.Is(err, errLiteral) {
			continue
		}
		text := "x" // Keeps what is on either side apart.
		if fallback {
			value, text, err = e.substitute(value)
		} else if err == nil {
			err = e.remember(value)
		}
		if err != nil {
			return "", "", err
		}
		out.WriteString(s[from:at[0]] + value)
		rest.WriteString(s[from:at[0]] + text)
		from = at[1]
	}
	return out.String() + s[from:], rest.String() + s[from:], nil
}

// remember counts a variable's value against the entry's limit.
func (e *entry) remember(value string) error {
	if e.size += len(value); e.size > maxExpansion {
		return fmt.Errorf("grows past %d MiB as its variables expand", maxExpansion>>20)
	}
	return nil
}

// secret notes a value that Describe must not show.
func (e *entry) secret(value string, err error) (string, error) {
	if err == nil && value != "" {
		// The trimmed value is the one that may be used.
		e.expanded = append(e.expanded, cmp.Or(strings.TrimSpace(value), value))
	}
	return value, err
}

func (e *entry) expand(s string) (string, error) {
	result, _, err := e.substitute(s)
	return result, err
}

// credential expands a value that is sent to a server, and refuses one that
// still holds a placeholder: the server would only answer 401.
func (e *entry) credential(s string) (string, error) {
	result, literal, err := e.substitute(s)
	if err == nil && placeholder.MatchString(literal) {
		return "", e.unexpanded(literal)
	}
	return strings.TrimSpace(result), err
}

var placeholderName = regexp.MustCompile(`\$?\{(?:\w+:)?[\w.-]+\}|\$[A-Z_][A-Z0-9_]*$`)

// unexpanded explains a placeholder of another dialect.
func (e *entry) unexpanded(s string) error {
	name := "a placeholder"
	if found := placeholderName.FindString(s); found != "" {
		name = found
	}
	advice := "for a token, use bearer_token_env_var"
	if form := dialects[e.src.dialect].reference; form != "" {
		advice = "write " + fmt.Sprintf(form, "NAME")
	} else if e.has(declared) {
		advice = "list its name in env_keys"
	}
	return fmt.Errorf("holds %s, which a %s file does not expand (%s)", name, e.src.dialect, advice)
}

// resolve returns the value of one reference. With fallback, that is the
// reference's own default, which may hold variables.
func (e *entry) resolve(ref string) (value string, fallback bool, err error) {
	if e.has(declared | secrets) {
		value, err = e.resolveListed(ref)
		return value, false, err
	}
	has := e.has
	body := strings.TrimSuffix(strings.TrimLeft(ref, "${"), "}")
	kind, argument, qualified := strings.Cut(body, ":")
	isBraced, isCurly := strings.HasPrefix(ref, "${"), ref[0] == '{'
	name, _, hasDefault := strings.Cut(body, ":-")
	if known, ok := e.predefined(name, has(editor)); ok && isBraced && (known != "" || !hasDefault) {
		if known == "" {
			err = unresolvedf("needs %s, which the host did not give", ref)
		}
		return known, false, err
	}
	switch {
	case ref[0] == '%' && e.src.dialect == Gemini && runtime.GOOS == "windows" && e.inEnv:
		value, err = e.variable(strings.Trim(ref, "%"))
	case !isBraced && ref[0] == '$' && has(bare):
		value, err = e.variable(body)
	case isBraced && has(braced) && (!qualified || strings.HasPrefix(argument, "-")) && variableName.MatchString(kind):
		return e.variableOr(body)
	case kind == "env" && (isBraced && has(prefixed) || isCurly && has(curly)):
		return e.variableOr(argument)
	case kind == "file" && (isBraced && has(files) || isCurly && has(curly)):
		value, err = e.secret(e.fileText(argument))
	case kind == "input" && isBraced && has(inputs):
		value, err = e.secret(e.input(argument))
	case isBraced && has(editor) && qualified && (kind == "command" || kind == "config" || kind == "workspaceFolder"):
		err = fmt.Errorf("needs %s, which only the editor can resolve", ref)
	default:
		err = errLiteral
	}
	return value, false, err
}

// resolveListed resolves a reference of goose or Continue, whose values are not
// simply the environment's.
func (e *entry) resolveListed(ref string) (string, error) {
	if match := secretReference.FindStringSubmatch(ref); match != nil && e.has(secrets) {
		return e.continueSecret(match[1])
	}
	if strings.HasPrefix(ref, "${{") && e.has(secrets) {
		return "", errors.New("holds a ${{ }} that is not a secret, which only Continue can fill in")
	}
	if value, ok := e.declared[strings.Trim(ref, "${ }")]; ok {
		return e.secret(value, nil)
	}
	return "", errLiteral
}

// predefined returns a variable that is not the environment's.
func (e *entry) predefined(name string, editor bool) (string, bool) {
	if value, ok := e.pluginVariable(name); ok {
		return value, true
	}
	switch {
	case name == "CLAUDE_PROJECT_DIR" && e.src.dialect == ClaudeCode:
		return e.src.workspace, true
	case !editor:
		return "", false
	case name == "userHome":
		return e.opts.Env.Home, true
	case name == "workspaceFolder" || name == "workspaceRoot" || name == "cwd":
		return e.src.workspace, true
	case name == "workspaceFolderBasename":
		return filepath.Base(e.src.workspace), true
	case name == "pathSeparator" || name == "/":
		return string(filepath.Separator), true
	}
	return "", false
}

func (e *entry) variable(name string) (string, error) {
	value, ok := e.opts.Env.lookup(name)
	if !ok {
		return "", unresolvedf("needs the variable %s, which is not set", name)
	}
	return e.secret(value, nil)
}

// variableOr resolves "V" or "V:-default". As in a shell, the default also
// stands in for an empty value.
func (e *entry) variableOr(body string) (value string, fallback bool, err error) {
	name, otherwise, hasDefault := strings.Cut(body, ":-")
	if value, err = e.variable(name); hasDefault && value == "" {
		return otherwise, true, nil
	}
	return value, false, err
}

// requiredVariable reads the variable that v names, which may not be empty.
func (e *entry) requiredVariable(v *configdoc.Value) (string, error) {
	name, err := asVariableName(v)
	if err != nil {
		return "", err
	}
	value, _ := e.variable(name)
	if value = strings.TrimSpace(value); value != "" {
		return value, nil
	}
	if mayBeSecret(name) {
		return "", unresolvedf("names no variable that is set; it takes a variable's name, not the secret itself")
	}
	return "", unresolvedf("needs the variable %s, which is not set or is empty", name)
}

// mayBeSecret reports whether what should be a variable's name looks more like its
// value: no shell could set it, or it has digits among mixed cases or in a long word.
func mayBeSecret(name string) bool {
	const longestWord = 16
	random := func(s string) bool { return len(s) > longestWord && strings.ContainsAny(s, "0123456789") }
	return !plainName.MatchString(name) || slices.ContainsFunc(strings.Split(name, "_"), random) ||
		random(name) && name != strings.ToUpper(name) && name != strings.ToLower(name)
}

func asVariableName(v *configdoc.Value) (string, error) {
	if name := strings.TrimSpace(v.Str()); name != "" && !strings.ContainsAny(name, "${}%= \x00") {
		return name, nil
	}
	return "", errors.New("must be the bare name of a variable")
}

// home replaces a leading "~".
func (e *entry) home(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, "~"+string(filepath.Separator)) {
		return path, nil
	}
	if e.opts.Env.Home == "" {
		return "", unresolvedf("needs the home directory, which the host did not give")
	}
	return filepath.Join(e.opts.Env.Home, path[1:]), nil
}

// readFile reads a file that an entry names, relative to dir.
func (e *entry) readFile(dir, path string) (data []byte, err error) {
	if e.opts.NoFileReferences {
		return nil, errors.New("names a file, which this host does not allow")
	}
	if e.src.plugin != nil {
		data, err = e.readInPlugin(e.src.plugin, path)
	} else if path, err = e.home(path); err == nil {
		e.config.Paths = append(e.config.Paths, absolute(dir, path))
		data, err = readRegular(osFS{}, under(dir, path))
	}
	if err != nil {
		return nil, unresolvedf("cannot be read: %w", err)
	}
	return data, nil
}

func (e *entry) fileText(path string) (string, error) {
	data, err := e.readFile(e.src.dir, path)
	if err != nil {
		return "", err
	}
	text, _, err := configdoc.Decode(data)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", syntaxError(path, err))
	}
	return strings.TrimSpace(text), nil
}
