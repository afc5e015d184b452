package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// directName is the name of a direct server: one that is given by --url or
// -- COMMAND, with no config file.
const directName = "server"

// directKind says which direct servers a command takes.
type directKind int

const (
	noDirect    directKind = iota
	directLogin            // only an HTTP server has a login
	directURL              // all the words after "--" are operands
	directAny
)

// declare declares the flags that describe the server.
func (k directKind) declare(f *flags, set *flag.FlagSet) {
	switch k {
	case directLogin:
		f.forURL(set)
	case directURL:
		f.forHTTP(set)
	case directAny:
		f.forAdd(set)
	}
}

// isProgram reports whether the words after "--" are a server's command line, and
// not operands that are being kept from being read as flags.
func isProgram(cmd *command, before, after []string) bool {
	if cmd == nil || cmd.direct != directAny || len(after) == 0 || strings.HasPrefix(after[0], "-") {
		return false
	}
	word, several := after[0], len(after) > 1
	isPath := filepath.IsAbs(word) || strings.HasPrefix(filepath.ToSlash(word), "./") || strings.HasPrefix(filepath.ToSlash(word), "../")
	switch cmd.name {
	case "call":
		isJSON := word == "" || json.Valid([]byte(word)) || strings.Contains(word, "{")
		return len(before) > 0 && !arePairs(after) && (len(before) > 1 || several || !isJSON)
	case "read":
		isURI := !isPath && strings.Contains(word, ":")
		return len(before) > 1 || len(before) == 1 && (several || strings.Contains(before[0], ":") && !isURI)
	case "resources", "prompts":
		return several || isPath
	}
	return true
}

// takeDirect notes a server that the command line describes, and returns the
// operands with its name where the command expects one.
func (f *flags) takeDirect(cmd *command, operands, program []string) ([]string, error) {
	switch {
	case cmd.direct == noDirect:
		return operands, nil
	case f.url == "" && program == nil:
		if f.headers != nil || f.tokenVariable != "" {
			return nil, usagef("--header and --bearer-token-env-var go with --url")
		}
		if f.env != nil || f.dir != "" {
			return nil, usagef("--env and --cwd go with -- COMMAND")
		}
		return operands, nil
	case f.url != "" && program != nil, len(f.configs) > 0:
		return nil, usagef("give only one of --config, --url and -- COMMAND")
	case program == nil && !strings.HasPrefix(f.url, "http://") && !strings.HasPrefix(f.url, "https://"):
		return nil, usagef("--url takes an address that starts with http:// or https://")
	case program != nil && program[0] == "":
		return nil, usagef("the command after -- is empty")
	case program != nil && isPair(program[0]) && !strings.ContainsAny(strings.SplitN(program[0], "=", 2)[0], `/\`):
		return nil, usagef("a variable for the command goes before the --, as --env NAME=VALUE")
	case !utf8.ValidString(strings.Join(slices.Concat(program, f.env, f.headers, []string{f.url, f.dir}), " ")):
		return nil, usagef("a server's command, variables, URL and headers must be UTF-8")
	}
	entry, err := f.entry(directName, program)
	if err != nil {
		return nil, err
	}
	f.direct, f.refresh = directFile(entry), true // The server may have been edited since it was cached.
	if cmd.takesServer() {
		operands = append([]string{directName}, operands...)
	}
	return operands, nil
}

// directFile declares the entry in Codex's dialect, which expands no variables:
// the shell has had its turn. It is required, so that its failure is the command's.
func directFile(entry config.Entry) *config.File {
	quote := func(text string) []byte {
		quoted, _ := json.Marshal(text) // TOML's strings have JSON's escapes
		return escapeJSON(quoted)       // and need one for DEL too
	}
	data := fmt.Appendf(nil, "[mcp_servers.%s]\nrequired = true\n", entry.Name)
	for key, value := range map[string]string{"command": entry.Command, "cwd": entry.Dir, "url": entry.URL, "bearer_token_env_var": entry.BearerTokenEnvVar} {
		if value != "" {
			data = fmt.Appendf(data, "%s = %s\n", key, quote(value))
		}
	}
	if len(entry.Args) > 0 {
		args, _ := json.Marshal(entry.Args)
		data = fmt.Appendf(data, "args = %s\n", escapeJSON(args))
	}
	for key, values := range map[string]map[string]string{"env": entry.Env, "http_headers": entry.Headers} {
		for name, value := range values {
			data = fmt.Appendf(data, "%s.%s = %s\n", key, quote(name), quote(value))
		}
	}
	return &config.File{Path: "command-line.toml", Dialect: config.Codex, Data: data}
}

// flagsForKeys words a problem of directFile as one of the command line.
var flagsForKeys = strings.NewReplacer(`"bearer_token_env_var"`, "--bearer-token-env-var", `"url"`, "--url", `"cwd"`, "--cwd",
	`"http_headers.`, `--header "`, `"env.`, `--env "`)

// finishDirect keeps the user from being told of a file that does not exist, and
// keeps a login where the user's own config wants logins kept.
func (a *app) finishDirect(cfg *config.Config) error {
	for _, problem := range cfg.Problems {
		if problem.Kind == config.ProblemInvalid {
			return configError{errors.New(flagsForKeys.Replace(problem.Message))}
		}
	}
	cfg.Problems = nil
	if a.url == "" || a.home != "" {
		return nil
	}
	paths, err := a.configFiles()
	if err != nil {
		return err
	}
	own, err := config.Resolve(nil, config.Layers{Files: []config.File{{Path: paths[0], Optional: true}}})
	if err != nil {
		return configError{err}
	}
	cfg.OAuth.Store = own.OAuth.Store
	return nil
}
