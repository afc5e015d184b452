package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// transport reads the keys that say how a server is reached.
type transport struct {
	*entry
	stdio mcpruntime.Stdio
	http  mcpruntime.HTTP
	oauth oauth.Config
	// kind is what "type" says. A type that leaves HTTP or SSE open gives kindRemote.
	kind   mcpruntime.TransportKind
	helper string
}

const kindRemote mcpruntime.TransportKind = "remote"

// transportKinds holds the values of "type", folded.
var transportKinds = map[string]mcpruntime.TransportKind{
	"stdio": mcpruntime.TransportStdio, "local": mcpruntime.TransportStdio,
	"http": mcpruntime.TransportHTTP, "streamablehttp": mcpruntime.TransportHTTP,
	"sse": mcpruntime.TransportSSE, "remote": kindRemote,
}

func (t *transport) commandField() field {
	return field{names: "command " + dialects[t.src.dialect].commandKey, read: t.readCommand}
}

func (t *transport) urlField() field {
	return field{names: "url serverUrl httpUrl " + dialects[t.src.dialect].addressKey, read: t.readURL}
}

func newTransport(e *entry) *transport { return &transport{entry: e} }

func (t *transport) fields() []field {
	return slices.Concat([]field{{names: "type transportType transport", read: t.readType}}, t.hostFields(), t.stdioFields(), t.httpFields())
}

func (t *transport) stdioFields() []field {
	return []field{
		t.commandField(),
		{names: "args", read: t.readArgs},
		{names: "cwd", read: set(&t.stdio.Dir, t.path)},
		{names: "env_vars", read: t.readEnvVars},
		{names: "envFile", read: t.readEnvFile},
		{names: "env environment", read: t.readEnvObject},
		{names: "environment_id", read: set(&t.stdio.Environment, asString), restricts: true},
	}
}

func (t *transport) httpFields() []field {
	return append([]field{
		t.urlField(),
		{names: "headers", read: t.each(t.readHeader)},
		{names: "http_headers", read: t.each(t.readHeader)},
		{names: "env_http_headers", read: t.each(t.readHeaderVariable)},
		{names: "bearer_token", read: refuse("would keep a secret in the file; put it in a variable, and name that in bearer_token_env_var")},
		{names: "bearer_token_env_var", read: t.readBearerVariable},
		{names: "http_headers_helper headersHelper", read: t.readHelper},
	}, t.oauthFields()...)
}

// choose decides between stdio and HTTP, and reports whether it could.
func (t *transport) choose(members []configdoc.Member) bool {
	has := func(f field) bool {
		return slices.ContainsFunc(members, func(m configdoc.Member) bool { return f.has(m.Key) && (m.Value.Text != "" || !isOff(m.Value)) })
	}
	switch command, address := has(t.commandField()), has(t.urlField()); {
	case command && address:
		t.fail(errors.New(`the entry has both a "command" and a "url"; keep one`))
	case command && t.opts.NoStdio:
		t.fail(errors.New("this host does not allow servers that run as programs"))
	case address && t.src.plugin != nil && t.src.plugin.Confined:
		t.fail(errors.New("this plugin may declare only servers that run as programs"))
	case command:
		t.server.Stdio = &t.stdio
		return true
	case address:
		t.server.HTTP = &t.http
		return true
	case t.src.dialect == Zed && slices.ContainsFunc(members, func(m configdoc.Member) bool { return m.Key == "settings" }):
		t.fail(unresolvedf("the entry belongs to a Zed extension, and has no command to run"))
	case t.src.dialect == Continue && has(field{names: "uses"}):
		t.fail(unresolvedf("the entry names a block of Continue's, which is not fetched; write its command or url here"))
	default:
		t.fail(unresolvedf(`the entry needs a "command" or a "url"`))
	}
	return false
}

// withoutStrays drops the keys of the transport that was not chosen. Codex's rule
// is that one fails the entry. Other hosts run such an entry, so in their own files
// it is only reported. An empty value is no conflict: editors write those.
func (t *transport) withoutStrays(members []configdoc.Member) []configdoc.Member {
	others, conflict := t.httpFields(), `belongs to a server with a "url", and this one has a "command"`
	if t.server.HTTP != nil {
		others, conflict = t.stdioFields(), `belongs to a server with a "command", and this one has a "url"`
	}
	strict := t.src.dialect == Codex || t.src.dialect == Generic || t.src.plugin != nil && !t.src.named
	return slices.DeleteFunc(slices.Clone(members), func(m configdoc.Member) bool {
		i := slices.IndexFunc(others, func(f field) bool { return f.has(m.Key) })
		switch {
		case i < 0 || isOff(m.Value) || m.Key == "environment_id" && m.Value.Text == "local":
		case strict || others[i].restricts:
			t.at(m, refuse(conflict))
		default:
			t.at(m, func(*configdoc.Value) error {
				t.notef(ProblemIgnored, "%q is ignored: it %s", t.key, conflict)
				return nil
			})
		}
		return i >= 0
	})
}

func (t *transport) finish(d *declaration) {
	if t.server.Stdio != nil {
		t.finishStdio()
		if t.src.dialect == Cursor && t.server.Err == nil {
			t.at(d.Value.Member("command"), t.splitCommand)
		}
		return
	}
	if t.src.dialect == LibreChat {
		t.nested(t.readAllowedDomains, "mcpSettings", "allowedDomains")
	}
	switch t.kind {
	case mcpruntime.TransportStdio:
		t.fail(errors.New(`the entry's type is stdio, but it has a "url"`))
	case mcpruntime.TransportHTTP, mcpruntime.TransportSSE:
		t.http.Kind = t.kind
	}
	t.finishOAuth()
	if t.helper != "" && t.server.Err == nil {
		h := t.newHelper()
		t.http.HeaderFunc, t.http.OnUnauthorized, t.server.Identity = h.header, h.forget, h.identity()
	}
}

func (t *transport) finishStdio() {
	if t.kind != "" && t.kind != mcpruntime.TransportStdio {
		t.fail(errors.New(`the entry's type is a remote one, but it has a "command"`))
	}
	switch p, dialect := t.src.plugin, t.src.dialect; {
	case p != nil:
		var err error
		if t.stdio.Dir, err = p.workingDir(t.stdio.Dir); err != nil {
			t.fail(fmt.Errorf(`"cwd": %w`, err))
		}
		t.stdio.Environment = cmp.Or(p.Environment, t.stdio.Environment)
	case t.stdio.Environment != "" && t.stdio.Environment != "local":
		// This machine's directories mean nothing there.
	case dialect == VSCode:
		t.stdio.Dir = under(t.src.workspace, t.stdio.Dir)
	case t.stdio.Dir == "":
	case dialect == Codex || dialect == Generic:
		t.stdio.Dir = under(t.opts.Env.Dir, t.stdio.Dir)
	default:
		t.stdio.Dir = under(t.src.workspace, t.stdio.Dir)
	}
}

func (t *transport) readType(v *configdoc.Value) error {
	if v.Is(configdoc.String) && v.Text == "" {
		return nil
	}
	kind, known := transportKinds[fold(v.Text)]
	if !known {
		return errors.New(`must be "stdio", "http" or "sse"`)
	}
	// VS Code and Cursor fall back to SSE for this type.
	if t.kind = kind; kind == mcpruntime.TransportHTTP && (t.src.dialect == VSCode || t.src.dialect == Cursor) {
		t.kind = kindRemote
	}
	return nil
}

// path reads a string that may hold variables and start with "~".
func (t *transport) path(v *configdoc.Value) (string, error) {
	s, err := asString(v)
	if err == nil {
		s, err = t.expand(s)
	}
	if err != nil {
		return "", err
	}
	return t.home(s)
}

// readCommand reads a program, or opencode's list of a program and its arguments.
func (t *transport) readCommand(v *configdoc.Value) (err error) {
	if len(v.Items) > 0 {
		if err := t.readArgs(&configdoc.Value{Kind: configdoc.List, Items: v.Items[1:]}); err != nil {
			return err
		}
		v = v.Items[0]
	}
	if t.stdio.Command, err = t.path(v); err != nil {
		return err
	}
	if t.stdio.Command = strings.TrimSpace(t.stdio.Command); t.stdio.Command == "" {
		return errors.New("is empty")
	}
	return nil
}

func (t *transport) readArgs(v *configdoc.Value) error {
	args, err := asList(v)
	for _, arg := range args {
		if arg, err = t.expand(arg); err != nil {
			break
		}
		t.stdio.Args = append(t.stdio.Args, arg)
	}
	return err
}

func (t *transport) setEnv(name, value string) error {
	if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
		return errors.New(`cannot be a variable: a name is not empty and has no "=", and neither name nor value has a NUL`)
	}
	if t.stdio.Env == nil {
		t.stdio.Env = map[string]string{}
	}
	t.stdio.Env[name] = value
	return t.remember(value)
}

func (t *transport) readEnv(name string, v *configdoc.Value) error {
	s, err := asString(v)
	if err != nil {
		return err
	}
	t.inEnv = true
	value, literal, err := t.substitute(s)
	t.inEnv = false
	if err != nil {
		return err
	}
	if strings.Contains(literal, "{") && reference.FindString(literal) == literal {
		t.notef(ProblemAssumed, "%q looks like a variable, which a %s file does not expand; it is passed as it is written", t.key, t.src.dialect)
	}
	return t.setEnv(name, value)
}

// readEnvObject takes a null value to unset a variable, as VS Code does.
func (t *transport) readEnvObject(v *configdoc.Value) error {
	for _, m := range v.All() {
		if m.Value.Is(configdoc.Null) {
			delete(t.stdio.Env, m.Key)
			t.stdio.Unset = append(t.stdio.Unset, m.Key)
		}
	}
	return t.each(t.readEnv)(v)
}

// readEnvVars passes variables through from the host. Unset ones are skipped.
func (t *transport) readEnvVars(v *configdoc.Value) error {
	items := v.Items
	if !v.Is(configdoc.List) {
		items = []*configdoc.Value{v}
	}
	for _, item := range items {
		name, err := asVariableName(cmp.Or(item.Get("name"), item))
		if err != nil {
			return errors.New("must be a list of variables' names")
		}
		if from := item.Get("source"); from != nil && from.Text != "local" {
			return fmt.Errorf(`takes %s from another machine, and only the source "local" can be read`, name)
		}
		if value, ok := t.opts.Env.lookup(name); ok {
			if err := t.setEnv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transport) readEnvFile(v *configdoc.Value) error {
	path, err := t.path(v)
	if err != nil || path == "" {
		return err
	}
	data, err := t.readFile(t.src.workspace, path)
	if err != nil {
		return err
	}
	vars, err := configdoc.ParseEnv(data)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", syntaxError(path, err))
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if err := t.setEnv(name, vars[name]); err != nil {
			return err
		}
	}
	return nil
}

// sent reads a string that goes to a server.
func (t *transport) sent(v *configdoc.Value) (string, error) {
	s, err := asString(v)
	if err != nil {
		return "", err
	}
	return t.credential(s)
}

func (t *transport) readURL(v *configdoc.Value) error {
	if v.Is(configdoc.String) && v.Text == "" {
		return nil
	}
	address, err := t.sent(v)
	if err == nil {
		err = checkURL(address)
	}
	if err != nil {
		return err
	}
	if t.key == "httpUrl" {
		t.kind = cmp.Or(t.kind, mcpruntime.TransportHTTP)
	}
	t.http.URL = address
	return nil
}

func checkURL(address string) error {
	// url.Parse's own error would quote the address.
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("must be an address that starts with http:// or https://")
	}
	return nil
}
