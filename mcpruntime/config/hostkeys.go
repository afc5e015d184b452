package config

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// hostFields are the keys that mean something in one host's files only.
func (t *transport) hostFields() []field {
	s := &t.server
	startup := set(&s.StartupTimeout, durationIn(time.Millisecond))
	switch t.src.dialect {
	case Crush:
		return []field{
			{names: "oauth_client_id", read: set(&t.oauth.ClientID, t.sent)},
			{names: "oauth_client_secret", read: set(&t.oauth.ClientSecret, t.sent)},
			{names: "oauth_callback_port", read: set(&t.oauth.RedirectPort, asPort)},
			{names: "oauth_token"},
		}
	case Goose:
		return []field{
			{names: "envs", read: t.each(func(name string, v *configdoc.Value) error { return t.setGooseVariable(name, v.Text) })},
			{names: "env_keys", read: t.readGooseSecrets},
			{names: "bundled display_name"},
		}
	case Continue:
		return []field{
			{names: "connectionTimeout", read: startup},
			{names: "apiKey", read: func(v *configdoc.Value) error { return t.readToken("Authorization", "Bearer ", v) }},
			{names: "requestOptions", read: t.object(
				field{names: "headers", read: t.each(t.readHeader)},
				field{names: "timeout", read: set(&s.CallTimeout, durationIn(time.Second))},
			)},
			{names: "serverName faviconUrl uses with override"},
		}
	case LibreChat:
		return []field{
			{names: "initTimeout", read: startup},
			{names: "startup", read: func(v *configdoc.Value) error {
				on, err := asBool(v)
				s.Lazy = s.Lazy || !on
				return err
			}},
			{names: "apiKey", read: t.readLibreChatKey},
			{names: "obo", read: refuse("asks for the token of a LibreChat user, which this host cannot provide")},
			{names: "serverInstructions", read: t.readServerInstructions, restricts: true},
			{names: "iconPath chatMenu requiresOAuth customUserVars sseReadTimeout stderr"},
		}
	default:
		return nil
	}
}

// isGooseBuiltin reports whether an extension runs inside goose, and so is no server.
func isGooseBuiltin(v *configdoc.Value) bool {
	return slices.Contains([]string{"builtin", "platform", "frontend", "inline_python"}, v.Get("type").Str())
}

// setGooseVariable gives a program a variable. In an entry with an address, these
// are the variables that the address and the headers may use.
func (t *transport) setGooseVariable(name, value string) error {
	if t.server.Stdio != nil {
		return t.setEnv(name, value)
	}
	if t.declared == nil {
		t.declared = map[string]string{}
	}
	t.declared[name] = value
	return nil
}

func (t *transport) readGooseSecrets(v *configdoc.Value) error {
	names, err := asNames(v)
	for _, name := range names {
		value, err := t.requiredVariable(configdoc.NewString(name))
		if err != nil {
			return unresolvedf("%w; goose's own store of secrets is not read", err)
		}
		if err := t.setGooseVariable(name, value); err != nil {
			return err
		}
	}
	return err
}

// continueSecret looks where Continue does: in three .env files, then in the environment.
func (e *entry) continueSecret(name string) (string, error) {
	env := e.opts.Env
	for _, dir := range []string{continueDir(env), filepath.Join(e.src.workspace, ".continue"), e.src.workspace} {
		if dir == "" {
			continue
		}
		data, err := e.readFile(dir, ".env")
		if err != nil {
			continue
		}
		vars, err := configdoc.ParseEnv(data)
		if err != nil {
			return "", unresolvedf("cannot be read: %w", syntaxError(filepath.Join(dir, ".env"), err))
		}
		if value, ok := vars[name]; ok {
			return e.secret(value, nil)
		}
	}
	return e.variable(name)
}

func (t *transport) readToken(header, scheme string, v *configdoc.Value) error {
	token, err := t.sent(v)
	if err != nil {
		return err
	}
	return setHeader(&t.http.Header, header, scheme+token)
}

func (t *transport) readLibreChatKey(v *configdoc.Value) error {
	key := v.Get("key")
	if key == nil || v.Get("source").Str() == "user" {
		return unresolvedf("is one that LibreChat asks each user for; write it in the headers instead")
	}
	switch v.Get("authorization_type").Str() {
	case "bearer":
		return t.readToken("Authorization", "Bearer ", key)
	case "basic":
		return t.readToken("Authorization", "Basic ", key)
	case "custom":
		return t.readToken(v.Get("custom_header").Str(), "", key)
	}
	return errors.New(`needs an authorization_type of "bearer", "basic" or "custom"`)
}

// readServerInstructions reads whether the model gets the server's instructions.
// Any text but "true" or "false" takes their place in LibreChat.
func (t *transport) readServerInstructions(v *configdoc.Value) error {
	wanted, err := asBool(v)
	if err != nil && !v.Scalar() {
		return err
	}
	if err != nil {
		t.notef(ProblemIgnored, "the text of %q is ignored, and the server's own instructions are withheld", t.key)
	}
	if !wanted {
		t.server.Guards = append(t.server.Guards, instructionsGuard{})
	}
	return nil
}

// readAllowedDomains switches a server off unless LibreChat's list has its address.
// An item is a host or "*.DOMAIN", with an optional scheme and port.
func (t *transport) readAllowedDomains(v *configdoc.Value) error {
	domains, err := asNames(v)
	address, _ := url.Parse(strings.ToLower(t.http.URL))
	if err != nil || len(domains) == 0 || address == nil || address.Host == "" {
		return err
	}
	if !slices.ContainsFunc(domains, func(domain string) bool { return allowsAddress(strings.ToLower(domain), address) }) {
		t.switchOffByRule("")
	}
	return nil
}

func allowsAddress(domain string, address *url.URL) bool {
	if !strings.Contains(domain, "://") {
		domain = address.Scheme + "://" + domain
	}
	allowed, err := url.Parse(domain)
	if err != nil || allowed.Scheme != address.Scheme || allowed.Port() != "" && allowed.Port() != portOf(address) {
		return false
	}
	below, _ := path.Match(allowed.Hostname(), address.Hostname())
	return below || strings.TrimPrefix(allowed.Hostname(), "*.") == address.Hostname()
}

func portOf(address *url.URL) string {
	if address.Scheme == "https" {
		return cmp.Or(address.Port(), "443")
	}
	return cmp.Or(address.Port(), "80")
}
