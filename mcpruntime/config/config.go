package config

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Config is the result of reading files and plugins.
type Config struct {
	// Servers holds the winning entry for each name, sorted by name. One that
	// cannot be used has its Err set.
	Servers []mcpruntime.Server
	// HostGuards holds the files' "rules" for the host's own tools: give them to
	// SessionOptions.Guards. Each of Servers carries its own. It is nil if there are none.
	HostGuards []mcpruntime.Guard
	// Problems lists what the user should be told.
	Problems []Problem
	// OAuth holds the top-level OAuth settings of config.toml.
	OAuth OAuthSettings
	// Gateway is the connector policy under "apps", for the host to attach to its
	// own gateway. It is nil if no file has one.
	Gateway *mcpruntime.Gateway
	// Paths holds the absolute path of each file that was read or looked for,
	// with those that entries and manifests name. A change to one may change the result.
	Paths []string

	// expanded holds, by server, the values that its variables had.
	expanded map[string][]string
	// disabledBy holds, by server, the place and the key that switched it off.
	disabledBy map[string]string
	// ruleNames holds the files' own rules, without their conditions.
	ruleNames []ruleName
	// restrictions is for the servers that With adds. It is nil unless Resolve made the Config.
	restrictions *fileRestrictions
}

// Options adjusts reading. Nil means the zero Options.
type Options struct {
	// Env is all that files may learn about this machine. With the zero
	// Environment every variable is unset.
	Env Environment
	// Input asks for the value of a ${input:id}, once for each file and id, and
	// only for servers that are in use. An error fails those servers. Nil takes
	// each input's default, and so does returning [ErrNoAnswer].
	Input func(*Input) (string, error)
	// HonorTrust lets the trust, autoApprove and alwaysAllow keys of other hosts'
	// files skip approval. False reports and ignores them. Plugins never can.
	HonorTrust bool
	// Sandbox confines every stdio server, as if its entry had sandboxEnabled.
	// False confines only those that ask.
	Sandbox bool
	// HonorAllowRules lets what other hosts' rules allow skip approval: Claude Code's
	// permissions.allow, opencode's "allow" and Gemini CLI's policies, a project's
	// too. It also lets one file widen another's allowedMcpServers. False reports
	// and ignores them. Plugins never can.
	HonorAllowRules bool

	// NoStdio fails each entry that would start a program. Set it, NoHelpers and
	// NoFileReferences, and leave Env zero, for files that tenants supply. Their
	// URLs can still name any address, which is for the host's RoundTripper to judge.
	NoStdio bool
	// NoHelpers fails each entry that has a header helper.
	NoHelpers bool
	// NoFileReferences fails each entry that would read another file, through
	// envFile or a file variable.
	NoFileReferences bool
}

// Environment is what variables and relative paths resolve against.
type Environment struct {
	// Lookup returns a variable, like os.LookupEnv. Nil finds none.
	Lookup func(name string) (string, bool)
	// Home is the user's home directory. Empty makes "~" and ${userHome} errors.
	Home string
	// Dir is the working directory, which is also the project's. Empty leaves
	// relative paths to the process's own, and finds no project files.
	Dir string
	// Root is the root of the system's drive, under which administrators keep
	// their policies. Empty finds none.
	Root string
}

// OSEnvironment returns the environment of this process.
func OSEnvironment() Environment {
	// Either may be unknown, which is what the empty string says.
	home, _ := os.UserHomeDir()
	dir, _ := os.Getwd()
	root := filepath.VolumeName(os.Getenv("ProgramData")) + string(filepath.Separator)
	return Environment{Lookup: os.LookupEnv, Home: home, Dir: dir, Root: root}
}

func (e Environment) lookup(name string) (string, bool) {
	if e.Lookup == nil {
		return "", false
	}
	return e.Lookup(name)
}

// under returns path, taking a relative one from dir.
func under(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// absolute is like under, and takes a path that is still relative from the
// process's directory, if it has one.
func absolute(dir, path string) string {
	path = under(dir, path)
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// File is one config file.
type File struct {
	// Path locates the file, and names it in problems.
	Path string
	// Dialect says whose file it is. Empty goes by Path, else by the content.
	Dialect Dialect
	// Data is its content. Nil reads Path.
	Data []byte
	// Optional skips the file if it does not exist. False makes that an error.
	Optional bool
	// RestrictionsOnly takes from the file only what restricts the servers of
	// other files. False takes its own servers and settings too.
	RestrictionsOnly bool
}

// Layers holds what [Resolve] reads.
type Layers struct {
	// Plugins lose to Files. Among them a selected one wins, else the earlier.
	// Either list may be empty.
	Plugins []Plugin
	// Files are the user's. The later wins.
	Files []File
}

// Load reads config files, of which the later wins. Its error is a
// [*SyntaxError], or the failure to read a file. It does not look for
// [RestrictionFiles].
func Load(opts *Options, paths ...string) (*Config, error) {
	files := make([]File, len(paths))
	for i, path := range paths {
		files[i].Path = path
	}
	return Resolve(opts, Layers{Files: files})
}

// Resolve is like [Load], with plugins, chosen dialects and files in memory. The
// winner of a name replaces the whole entry, even if the winner is broken or
// disabled; but the files of Codex, opencode or Crush are merged with those of the
// same host, key by key, and Claude Code's local scope beats its project scope. A
// plugin that cannot be read is a [Problem], not an error.
func Resolve(opts *Options, layers Layers) (*Config, error) {
	l := loader{
		config:  &Config{expanded: map[string][]string{}, disabledBy: map[string]string{}},
		winners: map[string]*declaration{},
		earlier: map[hostEntry]*declaration{},
		origins: map[*configdoc.Value]*source{},
	}
	if opts != nil {
		l.opts = *opts
	}
	var declaring []*source
	for _, file := range layers.Files {
		src, err := l.openFile(file)
		if file.Optional && isAbsent(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		// What a plugin says is not the user's word, so it stays out of l.files.
		if root := pluginRootOf(src.path); root != "" && !file.RestrictionsOnly {
			declaring = append(declaring, l.namedPlugin(src, root)...)
			continue
		}
		if src.isRequirements() {
			l.requirements = append(l.requirements, src)
		} else if l.files = append(l.files, src); file.RestrictionsOnly {
			l.readRules(src)
		} else {
			declaring = append(declaring, src)
		}
		if !file.RestrictionsOnly {
			l.readOAuthSettings(src)
			l.readApps(src)
		}
	}
	l.declarePlugins(layers.Plugins)
	for _, src := range declaring {
		l.declare(src)
	}
	if err := l.compileRules(); err != nil {
		return nil, err
	}
	l.build()
	slices.Sort(l.config.Paths)
	l.config.Paths = slices.Compact(l.config.Paths)
	l.config.protectFiles()
	l.config.restrictions = &fileRestrictions{loader: l}
	return l.config, nil
}

// index returns where the named server is in c.Servers, or -1.
func (c *Config) index(name string) int {
	return slices.IndexFunc(c.Servers, func(s mcpruntime.Server) bool { return s.Name == name })
}
