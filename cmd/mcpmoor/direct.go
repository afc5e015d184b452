package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// directName is the name of a server that is given by --url or -- COMMAND.
const directName = "server"

// forServers declares the flags of every command that uses servers.
func (f *flags) forServers(set *flag.FlagSet) {
	f.forAdd(set)
	if set.Lookup("timeout") == nil { // login has its own
		set.DurationVar(&f.serverTimeout, "timeout", 0, "Give a server `DURATION` to start, and as long for each request")
	}
}

// isProgram reports whether the words after "--" are a server's command line, and
// not operands that are being kept from being read as flags.
func isProgram(cmd *command, before, after []string) bool {
	if cmd == nil || !cmd.usesServers || len(after) == 0 {
		return false
	}
	word, several := after[0], len(after) > 1
	switch cmd.name {
	case "search", "login", "logout":
		return false
	case "call":
		isJSON := word == "-" || word == "" || json.Valid([]byte(word)) || strings.Contains(word, "{")
		return len(before) > 1 || len(before) == 1 && (several || !isJSON)
	case "read":
		return len(before) == 1 && (several || strings.Contains(before[0], ":") && !strings.Contains(word, "://"))
	case "resources", "prompts":
		return several || filepath.IsAbs(word) || strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../")
	}
	return true
}

// takeDirect notes a server that the command line describes, and returns the
// operands with its name where the command expects one.
func (f *flags) takeDirect(cmd *command, operands, program []string) ([]string, error) {
	switch {
	case !cmd.usesServers:
		return operands, nil
	case f.serverTimeout < 0:
		return nil, usagef("--timeout cannot be negative")
	case f.url == "" && program == nil:
		if f.env != nil || f.dir != "" || f.headers != nil || f.tokenVariable != "" {
			return nil, usagef("--env, --cwd, --header and --bearer-token-env-var go with --url or -- COMMAND")
		}
		return operands, nil
	case f.url != "" && program != nil, len(f.configs) > 0:
		return nil, usagef("give only one of --config, --url and -- COMMAND")
	case program == nil && !strings.HasPrefix(f.url, "http://") && !strings.HasPrefix(f.url, "https://"):
		return nil, usagef("--url takes an address that starts with http:// or https://")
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
		return quoted
	}
	data := fmt.Appendf(nil, "[mcp_servers.%s]\nrequired = true\n", entry.Name)
	for key, value := range map[string]string{"command": entry.Command, "cwd": entry.Dir, "url": entry.URL, "bearer_token_env_var": entry.BearerTokenEnvVar} {
		if value != "" {
			data = fmt.Appendf(data, "%s = %s\n", key, quote(value))
		}
	}
	if len(entry.Args) > 0 {
		args, _ := json.Marshal(entry.Args)
		data = fmt.Appendf(data, "args = %s\n", args)
	}
	for key, values := range map[string]map[string]string{"env": entry.Env, "http_headers": entry.Headers} {
		for name, value := range values {
			data = fmt.Appendf(data, "%s.%s = %s\n", key, quote(name), quote(value))
		}
	}
	return &config.File{Path: "command-line.toml", Dialect: config.Codex, Data: data}
}

// applyTimeout puts --timeout in place of the config's timeouts.
func (f *flags) applyTimeout(cfg *config.Config) {
	for i := range cfg.Servers {
		if s := &cfg.Servers[i]; f.serverTimeout > 0 {
			s.StartupTimeout, s.CallTimeout, s.MaxCallDuration = f.serverTimeout, f.serverTimeout, f.serverTimeout
		}
	}
}
