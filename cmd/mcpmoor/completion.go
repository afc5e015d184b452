package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// completionScripts pass the words up to the cursor to "completion words", and
// offer files if it offers nothing.
var completionScripts = map[string]string{
	"bash": `_mcpmoor() {
	# COMP_WORDS is split at = and : too. The dot keeps an empty last word.
	local words word current
	IFS=$' \t\n' read -a words <<<"${COMP_LINE:0:COMP_POINT}."
	current=${words[${#words[@]}-1]%.}
	COMPREPLY=()
	while IFS= read -r word; do
		COMPREPLY+=("$(printf %q "${word#"${current%"$2"}"}")")
	done < <(mcpmoor completion words -- "${words[@]:1:${#words[@]}-2}" "$current" 2>/dev/null)
	if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace 2>/dev/null; fi
}
complete -o default -F _mcpmoor mcpmoor
`,
	"zsh": `_mcpmoor() {
	local -a found
	found=(${(f)"$(mcpmoor completion words -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
	(( $#found )) || { _files; return }
	compadd -S '' -- ${(M)found:#*=}
	compadd -- ${found:#*=}
}
compdef _mcpmoor mcpmoor
`,
	"fish": `function __mcpmoor_complete
	set -l current (commandline -ct)
	mcpmoor completion words -- (commandline -opc)[2..] "$current" 2>/dev/null | string match -r '.+'
	or __fish_complete_path "$current"
end
complete -c mcpmoor -f -a '(__mcpmoor_complete)'
`,
}

func (a *app) completion(ctx context.Context, operands []string) error {
	if script, ok := completionScripts[operands[0]]; ok && len(operands) == 1 {
		_, err := fmt.Fprint(a.stdout, script)
		return err
	}
	if operands[0] != "words" || len(operands) == 1 {
		return usagef("completion takes bash, zsh or fish")
	}
	typed, current := operands[1:len(operands)-1], operands[len(operands)-1]
	if home, err := os.UserHomeDir(); err == nil { // No shell expands the words that it passes here.
		for i, word := range typed {
			if rest, ok := strings.CutPrefix(word, "~/"); ok {
				typed[i] = filepath.Join(home, rest)
			}
		}
	}
	for _, word := range a.candidates(ctx, typed, current) {
		// A server must not get a flag onto the line by naming a tool or a key like one.
		if strings.HasPrefix(word, current) && termtext.Line(word) == word && (current != "" || !strings.HasPrefix(word, "-")) {
			fmt.Fprintln(a.stdout, word)
		}
	}
	return nil
}

// candidates returns what may follow the words that have been typed.
func (a *app) candidates(ctx context.Context, typed []string, current string) (words []string) {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	a.forAll(set)
	var cmd *command
	var operands []string
	for len(typed) > 0 {
		word, err := typed[0], error(nil)
		typed = typed[1:]
		switch {
		case word == "--provider" && len(typed) == 0:
			return provider.Names()
		case word == "--server" && len(typed) == 0:
			return a.serverNames(ctx)
		case len(word) > 1 && word[0] == '-':
			typed, err = setFlag(set, word, typed)
		case cmd != nil:
			operands = append(operands, word)
		default:
			if cmd, err = findCommand(word); err == nil {
				cmd.declare(&a.flags, set)
			}
		}
		if err != nil { // "--", a mistake, or a flag whose value is being typed
			return nil
		}
	}
	switch first := len(operands) == 0; {
	case strings.HasPrefix(current, "-"):
		set.VisitAll(func(f *flag.Flag) { words = append(words, "--"+f.Name) })
	case cmd == nil || first && cmd.name == "help":
		for _, c := range commands() {
			words = append(words, c.name)
		}
	case first && cmd.name == "completion":
		return slices.Sorted(maps.Keys(completionScripts))
	case a.url != "":
	case first && (cmd.takesServer() || cmd.name == "remove"):
		return a.serverNames(ctx)
	case cmd.name == "call" || first && cmd.name == "tool":
		return a.toolWords(ctx, operands)
	}
	return words
}

func (a *app) serverNames(ctx context.Context) (names []string) {
	if cfg, err := a.load(ctx, nil); err == nil {
		for _, server := range cfg.Servers {
			names = append(names, server.Name)
		}
	}
	return names
}

// toolWords returns the cached tools' names or, after one, its keys.
func (a *app) toolWords(ctx context.Context, operands []string) (words []string) {
	cfg, err := a.load(ctx, nil)
	if err != nil {
		return nil
	}
	for i := range cfg.Servers {
		cfg.Servers[i].Required, cfg.Servers[i].Lazy = false, true
	}
	a.admit = func(context.Context, *mcpruntime.AdmitRequest) error {
		return errors.New("completion starts no server")
	}
	h, err := a.open(ctx, cfg, scripted())
	if err != nil {
		return nil
	}
	defer h.close()
	catalog, err := h.Catalog(ctx)
	if err != nil {
		return nil
	}
	if len(operands) > 0 {
		tool, _ := findTool(catalog, a.server, operands[0])
		if a.server != "" {
			tool.InputSchema = definitionOf(tool).InputSchema
		}
		for _, key := range schemasOf(tool.InputSchema).keys() {
			words = append(words, key+"=")
		}
		return words
	}
	for _, tool := range catalog.All() {
		if a.server == "" {
			words = append(words, tool.Name)
		} else if tool.Server == a.server {
			words = append(words, tool.Tool)
		}
	}
	return words
}
