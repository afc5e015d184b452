package config

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A secret can look like anything, so these say what may be shown instead.
var (
	flagName = regexp.MustCompile(`^(-[A-Za-z]|--[a-z][a-z-]{0,39})$`)
	// valueless matches the flags of launchers that take no value.
	valueless = regexp.MustCompile(`^(-[yqiu]|-it|--(yes|quiet|silent|rm|init|interactive|bun|no-install|frozen|locked|isolated|refresh|offline|stdio)|--)$`)
	// valued matches those that take one.
	valued     = regexp.MustCompile(`^(-[evw]|--(env|env-file|volume|mount|name|network|platform|pull|user|workdir|directory|project|python|extra|registry|index-url|prefix))$`)
	secretFlag = regexp.MustCompile(`key|token|secret|pass|pwd|auth|cred|header|cookie|^-[pkt]$`)
	plainWord  = regexp.MustCompile(`^(\*\*\*|\.{0,2}|~|[A-Z]:|v\d{1,2}|[@.]?[A-Za-z][a-z]{0,19}([._-][a-z]{1,20}){0,5}(@(latest|\d+(\.\d+){0,2}))?)$`)
	// program matches a word that names a program or package, wherever it stands.
	program = regexp.MustCompile(`mcp|server|\.(js|mjs|ts|py|jar|sh)$`)
	// subcommand matches the words that programs use for their modes.
	subcommand = regexp.MustCompile(`^(run|serve|start|exec|dlx|x|stdio|sse|http|streamable-http|tools?|gateway|proxy|bridge|connect|launch|` +
		`listen|daemon|dev|local|remote|host|agent|cli|api|lsp|compose|container|artisan|experimental|[a-z]+:(mcp|serve|start)|mcp:[a-z]+|/c|\.)$`)
	// launcher matches the programs and subcommands whose first operand names what they run.
	launcher = regexp.MustCompile(`^(npx|pnpx|bunx|uvx|pipx|dnx|jbang|node|tsx|deno|bun|py|python[\d.]*|ruby|php|dotnet|npm|pnpm|yarn|uv|` +
		`poetry|go|cargo|docker|podman)(\.exe|\.cmd)?$`)
	launchCommand = regexp.MustCompile(`^(run|exec|dlx|x|tool|compose|container)$`)
	// packageFlag matches the flags of launchers whose value is a package, and
	// moduleFlag those whose value is the very thing to run.
	packageFlag = regexp.MustCompile(`^(-p|--package|--from|--with|--spec)$`)
	moduleFlag  = regexp.MustCompile(`^(-m|-jar)$`)
	// packageName matches a package, module or image, with its version.
	packageName = regexp.MustCompile(`^(npm:|jsr:|github:)?@?[\w.*-]+(:\d+)?(/[\w.*-]+)*(\[[a-z,-]+\])?((@|[=~>]=|:)[\w.^~*-]+)?$`)
	// namePart matches a part of a name that a person chose. A random one mixes
	// digits with both cases, or has many runs of them.
	namePart = regexp.MustCompile(`^([a-z]{0,24}(\d{1,4}[a-z]{0,16}){0,2}|\d{1,8}|([A-Z][a-z]{1,16}|[A-Z]{2,4}){1,5})$`)
	letters  = regexp.MustCompile(`[A-Za-z0-9]+`)
	envName  = regexp.MustCompile(`^[A-Z]+(_[A-Z]+)+$`)
)

// masker holds the values that a server's variables had, longest first.
type masker []string

func newMasker(values []string) masker {
	return slices.Compact(slices.SortedFunc(slices.Values(values), func(a, b string) int {
		return cmp.Or(len(b)-len(a), strings.Compare(a, b))
	}))
}

// known hides those values. One too short to be a secret is hidden only where it
// is all of s.
func (m masker) known(s string) string {
	for _, secret := range m {
		if len(secret) >= 4 || s == secret {
			s = strings.ReplaceAll(s, secret, masked)
		}
	}
	return s
}

func (m masker) commandLine(p *mcpruntime.Stdio) string {
	// A command with spaces may be a whole command line, written in one string.
	words := append(strings.Fields(m.known(p.Command)), p.Args...)
	if len(words) == 0 {
		return ""
	}
	shown := slices.Clone(words)
	if strings.Contains(words[0], "=") {
		shown[0] = masked
	}
	// launching is set from a launcher's name up to the name of what it runs.
	launching := isLauncher(words[0])
	for i := 1; i < len(words); i++ {
		previous, word := words[i-1], words[i]
		name, value, assigns := strings.Cut(word, "=")
		operand := !strings.HasPrefix(word, "-") && (!takesValue(previous) || launching && (previous == "-t" || moduleFlag.MatchString(previous)))
		switch {
		case operand && (isLauncher(word) || launching && launchCommand.MatchString(word)):
			shown[i], launching = m.packageOr(previous, word), true
		case launching && operand:
			shown[i], launching = m.packageOr(previous, word), false
		case launching && packageFlag.MatchString(previous):
			shown[i] = m.packageOr(previous, word)
		case launching && assigns && packageFlag.MatchString(name):
			shown[i] = name + "=" + m.packageOr(name, value)
		case operand && i+1 < len(words) && words[i+1] == "mcp" && plainWord.MatchString(word): // as in "TOOL GROUP mcp"
			shown[i] = m.known(word)
		default:
			shown[i] = m.argument(previous, word)
			// An unknown flag may take no value, in which case this was what is run.
			launching = launching && (strings.HasPrefix(word, "-") || valued.MatchString(previous))
		}
	}
	return strings.Join(shown, " ")
}

func isLauncher(word string) bool {
	return launcher.MatchString(word[strings.LastIndexAny(word, `/\`)+1:])
}

func takesValue(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.Contains(word, "=") && !valueless.MatchString(word)
}

func isPackage(word string) bool {
	return packageName.MatchString(word) &&
		!slices.ContainsFunc(letters.FindAllString(word, -1), func(part string) bool { return !namePart.MatchString(part) })
}

// packageOr shows a word that stands where a package's name does.
func (m masker) packageOr(previous, word string) string {
	name, digest, pinned := strings.Cut(m.known(word), "@sha256:")
	switch {
	case !isPackage(name):
		return m.argument(previous, word)
	case pinned && digest != "":
		return name + "@sha256:" + masked
	}
	return name
}

func (m masker) argument(previous, arg string) string {
	afterFlag := takesValue(previous)
	name, value, assigns := strings.Cut(arg, "=")
	switch {
	case afterFlag && secretFlag.MatchString(strings.ToLower(previous)):
		return masked
	case flagName.MatchString(arg), valueless.MatchString(arg), moduleFlag.MatchString(arg), subcommand.MatchString(arg),
		strings.Contains(arg, "/") && (arg[0] == '@' || strings.Contains(arg, "mcp")) && isPackage(arg),
		(previous == "-e" || previous == "--env") && envName.MatchString(arg):
		return m.known(arg)
	case assigns && flagName.MatchString(name):
		return m.known(name) + "=" + m.argument(name, value)
	case strings.Contains(arg, "://"):
		return m.url(arg)
	case strings.ContainsAny(arg, `/\`):
		return m.path(arg)
	case (!afterFlag || strings.Contains(arg, "mcp")) && plainWord.MatchString(arg) && program.MatchString(arg):
		return m.known(arg)
	}
	return masked
}

var pathPart = regexp.MustCompile(`[^/\\]+`)

func (m masker) path(path string) string {
	return pathPart.ReplaceAllStringFunc(m.known(path), func(part string) string {
		if !plainWord.MatchString(part) {
			return masked
		}
		return m.known(part)
	})
}

func (m masker) url(address string) string {
	u, err := url.Parse(m.known(address))
	// An "@" further on means a password with a "/", "?" or "#" in it.
	if err != nil || u.Host == "" || u.User == nil && strings.Contains(address, "@") {
		return masked
	}
	shown := u.Scheme + "://"
	if u.User != nil {
		shown += masked + "@"
	}
	shown += u.Host + m.path(u.Path)
	if u.RawQuery != "" || u.Fragment != "" {
		shown += "?" + masked
	}
	return shown
}
