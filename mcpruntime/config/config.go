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
	// Problems lists what the user should be told.
	Problems []Problem
	// OAuth holds the top-level OAuth settings of config.toml.
	OAuth OAuthSettings
	// Gateway is the connector policy under "apps", for the host to attach to its
	// own gateway. It is nil if no file has one.
	Gateway *mcpruntime.Gateway

	// expanded holds, by server, the values that its variables had.
	expanded map[string][]string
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
}

// OSEnvironment returns the environment of this process.
func OSEnvironment() Environment {
	// Either may be unknown, which is what the empty string says.
	home, _ := os.UserHomeDir()
	dir, _ := os.Getwd()
	return Environment{Lookup: os.LookupEnv, Home: home, Dir: dir}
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

// File is one config file.
type File struct {
	// Path locates the file, and names it in problems.
	Path string
	// Dialect says whose file it is. Empty goes by Path, else by the content.
	Dialect Dialect
	// Data is its content. Nil reads Path.
	Data []byte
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
// [*SyntaxError], or the failure to read a file.
func Load(opts *Options, paths ...string) (*Config, error) {
	files := make([]File, len(paths))
	for i, path := range paths {
		files[i].Path = path
	}
	return Resolve(opts, Layers{Files: files})
}

// Resolve is like [Load], with plugins, chosen dialects and files in memory. The
// winner of a name replaces the whole entry, even if the winner is broken or
// disabled; only opencode's files are merged with each other, key by key. A
// plugin that cannot be read is a [Problem], not an error.
func Resolve(opts *Options, layers Layers) (*Config, error) {
	l := loader{
		config:  &Config{expanded: map[string][]string{}},
		winners: map[string]*declaration{},
		origins: map[*configdoc.Value]*source{},
	}
	if opts != nil {
		l.opts = *opts
	}
	for _, file := range layers.Files {
		src, err := l.openFile(file)
		if err != nil {
			return nil, err
		}
		l.files = append(l.files, src)
		l.readOAuthSettings(src)
		l.readApps(src)
	}
	l.declarePlugins(layers.Plugins)
	for _, src := range l.files {
		l.declare(src)
	}
	l.build()
	return l.config, nil
}

// index returns where the named server is in c.Servers, or -1.
func (c *Config) index(name string) int {
	return slices.IndexFunc(c.Servers, func(s mcpruntime.Server) bool { return s.Name == name })
}
