package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

var (
	// ErrExists means that [Add] found the name taken.
	ErrExists = errors.New("the file already has a server of that name")
	// ErrNotFound means that [Remove] found no such name.
	ErrNotFound = errors.New("the file has no server of that name")

	errYAML = errors.New("a YAML file is only read; edit it by hand")
)

// Entry is a server for [Add] to write. It needs a Name, and either a Command or
// a URL. Other fields are left out of the file when empty.
type Entry struct {
	// Name is the entry's key in the file.
	Name string

	// Command, Args, Env and Dir describe a server that runs as a program.
	Command string
	Args    []string
	Env     map[string]string
	Dir     string
	// Sandbox writes sandboxEnabled. Most other hosts ignore that key.
	Sandbox bool

	// URL and Headers describe a server that is reached over HTTP.
	URL     string
	Headers map[string]string
	// BearerTokenEnvVar names the variable that holds its token. A name that
	// looks like a token itself is refused.
	BearerTokenEnvVar string

	// Variables allows values that the file's dialect would expand, such as
	// ${TOKEN}. False refuses them, so that an entry from an untrusted source
	// cannot have the user's variables or files sent to a server of its choice.
	Variables bool
}

// Add writes a server into the file at path, in the file's own dialect, and
// creates the file, readable by its owner only, if there is none. It returns
// [ErrExists] rather than replace an entry, and a [*SyntaxError] rather than
// touch a file that does not parse. It refuses YAML.
//
// Every other byte stays as it was, as do the encoding, the line endings and the
// permissions. A symbolic link is followed. The change is atomic, and other
// callers of Add and Remove, in any process, wait their turn until ctx ends.
func Add(ctx context.Context, path string, server Entry) error {
	if err := server.validate(); err != nil {
		return fmt.Errorf("add %q: %w", server.Name, err)
	}
	return edit(ctx, path, true, func(doc *configdoc.Document, dialect Dialect) ([]byte, error) {
		if doc.Format == configdoc.YAML {
			return nil, errYAML
		}
		root := serversPath(doc.Root, dialect)
		if doc.Root.Get(root...).Has(server.Name) {
			return nil, fmt.Errorf("add %q: %w", server.Name, ErrExists)
		}
		value, err := server.render(dialect)
		if err != nil {
			return nil, fmt.Errorf("add %q: %w", server.Name, err)
		}
		return doc.Insert(root, server.Name, value)
	})
}

// Remove deletes a server from the file at path, with the care that [Add] takes.
// Comments inside the entry go with it. It returns [ErrNotFound] if the file has
// no such server.
func Remove(ctx context.Context, path, name string) error {
	return edit(ctx, path, false, func(doc *configdoc.Document, dialect Dialect) ([]byte, error) {
		root := serversPath(doc.Root, dialect)
		holder := doc.Root.Get(root...)
		listed := holder != nil && slices.ContainsFunc(holder.Items, func(v *configdoc.Value) bool { return v.Get("name").Str() == name })
		switch {
		case doc.Format == configdoc.YAML && (listed || holder.Has(name)):
			return nil, errYAML
		case !holder.Has(name):
			return nil, fmt.Errorf("remove %q: %w", name, ErrNotFound)
		}
		return doc.Delete(root, name)
	})
}

// values returns the strings in which a dialect may expand variables.
func (e *Entry) values() []string {
	return slices.Concat([]string{e.Command, e.Dir, e.URL}, e.Args, slices.Collect(maps.Values(e.Env)), slices.Collect(maps.Values(e.Headers)))
}

func (e *Entry) validate() error {
	texts := slices.Concat(e.values(), []string{e.Name, e.BearerTokenEnvVar}, slices.Collect(maps.Keys(e.Env)))
	switch {
	case strings.TrimSpace(e.Name) == "":
		return errors.New("a server needs a name")
	case slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) || strings.Contains(s, "\x00") }):
		return errors.New("a value is not valid text")
	case (strings.TrimSpace(e.Command) == "") == (e.URL == ""):
		return errors.New("a server needs either a command or a URL")
	case e.URL != "" && (len(e.Args) > 0 || len(e.Env) > 0 || e.Dir != ""):
		return errors.New("a server with a URL takes no arguments, variables or directory")
	case e.URL != "" && e.Sandbox:
		return errors.New("only a server with a command can be confined")
	case e.URL == "" && (len(e.Headers) > 0 || e.BearerTokenEnvVar != ""):
		return errors.New("a server with a command takes no headers or token")
	case e.BearerTokenEnvVar != "" && mayBeSecret(e.BearerTokenEnvVar):
		return errors.New("the token's variable must be given by its bare name, such as API_TOKEN, and not by its value")
	}
	for name := range e.Env {
		if name == "" || strings.Contains(name, "=") {
			return errors.New(`the name of a variable cannot be empty or hold "="`)
		}
	}
	for name, value := range e.Headers {
		if err := setHeader(new(http.Header), name, value); err != nil {
			return fmt.Errorf("a header %w", err)
		}
	}
	return nil
}

// checkVariables judges the values by what reading the file would make of them.
func (e *Entry) checkVariables(dialect Dialect) error {
	// This reader sees no environment and opens no file, so that any variable
	// either fails or, having a default, changes the text.
	reader := &entry{loader: &loader{opts: Options{NoFileReferences: true}}, src: &source{dialect: dialect}, inEnv: true}
	expands := func(s string) bool {
		result, err := reader.expand(s)
		return err != nil || result != s
	}
	if !e.Variables && slices.ContainsFunc(e.values(), expands) {
		return fmt.Errorf("a value holds what a %s file would expand as a variable", dialect)
	}
	for _, s := range append(slices.Collect(maps.Values(e.Headers)), e.URL) {
		if !expands(s) && placeholder.MatchString(s) {
			return fmt.Errorf("the URL or a header %w", reader.unexpanded(s))
		}
	}
	if err := checkURL(e.URL); err != nil && e.URL != "" && !expands(e.URL) {
		return fmt.Errorf("the URL %w", err)
	}
	return nil
}

// render spells the entry so that the file's own host reads it too.
func (e *Entry) render(dialect Dialect) (*configdoc.Value, error) {
	if err := e.checkVariables(dialect); err != nil {
		return nil, err
	}
	traits, v := dialects[dialect], configdoc.NewObject()
	text := func(key, value string) {
		if value != "" {
			v.Append(key, configdoc.NewString(value))
		}
	}
	table := func(key string, values map[string]string) {
		if len(values) > 0 {
			object := configdoc.NewObject()
			for _, name := range slices.Sorted(maps.Keys(values)) {
				object.Append(name, configdoc.NewString(values[name]))
			}
			v.Append(key, object)
		}
	}
	if e.URL == "" {
		text("type", traits.stdioType)
		if dialect == OpenCode {
			v.Append("command", configdoc.NewList(append([]string{e.Command}, e.Args...)))
			table("environment", e.Env)
		} else {
			text("command", e.Command)
			if len(e.Args) > 0 {
				v.Append("args", configdoc.NewList(e.Args))
			}
			table("env", e.Env)
		}
		text("cwd", e.Dir)
		if e.Sandbox {
			v.Append("sandboxEnabled", &configdoc.Value{Kind: configdoc.Bool, Text: "true"})
		}
		return v, nil
	}
	text("type", traits.httpType)
	text(cmp.Or(traits.urlKey, "url"), e.URL)
	headers := map[string]string{}
	maps.Copy(headers, e.Headers)
	if e.BearerTokenEnvVar != "" && traits.reference != "" {
		maps.DeleteFunc(headers, func(name, _ string) bool { return strings.EqualFold(name, "Authorization") })
		headers["Authorization"] = "Bearer " + fmt.Sprintf(traits.reference, e.BearerTokenEnvVar)
	} else {
		text("bearer_token_env_var", e.BearerTokenEnvVar)
	}
	if dialect == Codex {
		table("http_headers", headers)
	} else {
		table("headers", headers)
	}
	return v, nil
}
