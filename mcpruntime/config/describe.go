package config

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

const masked = "***"

// Description is a server as it may be shown or logged. It has the names of
// variables and headers but not their values, and "***" stands for each part of
// a command or URL that came from a variable or is not plainly harmless. Its
// strings have their control characters escaped.
type Description struct {
	// Name is the server's.
	Name string `json:"name"`
	// Source says which file, plugin or contributor declared it.
	Source string `json:"source"`
	// Transport is empty if the entry is too broken to have one.
	Transport mcpruntime.TransportKind `json:"transport,omitempty"`
	// Target is the command line, or the URL.
	Target string `json:"target,omitempty"`
	// Settings lists what differs from the defaults, as "key: value", with the
	// keys of config.toml. The wording may change.
	Settings []string `json:"settings,omitempty"`
	// Disabled says that the server is switched off.
	Disabled bool `json:"disabled,omitempty"`
	// DisabledBy names the key or rule that did so, and where it is. It is empty if no file did.
	DisabledBy string `json:"disabledBy,omitempty"`
	// Error says why the server cannot be used. Empty means that it can.
	Error string `json:"error,omitempty"`
}

// String returns the name on one line, and the rest indented below it.
func (d Description) String() string {
	lines := []string{d.Name, "from: " + d.Source}
	if d.Disabled {
		lines[0] += " (disabled)"
	}
	if d.Transport != "" {
		lines = append(lines, strings.TrimSpace(string(d.Transport)+": "+d.Target))
	}
	lines = append(lines, d.Settings...)
	if d.DisabledBy != "" {
		lines = append(lines, "disabled by: "+d.DisabledBy)
	}
	if d.Error != "" {
		lines = append(lines, "error: "+d.Error)
	}
	return strings.Join(lines, "\n  ")
}

// Describe returns a view of each of c.Servers that holds no secrets.
func (c *Config) Describe() []Description {
	all := make([]Description, len(c.Servers))
	for i, s := range c.Servers {
		d := Description{Name: termtext.Line(s.Name), Source: termtext.Line(place(s.Source, 0)), Disabled: s.Disabled}
		if s.Disabled && s.Source.Contributor == "" {
			d.DisabledBy = termtext.Line(c.disabledBy[s.Name])
		}
		m := newMasker(c.expanded[s.Name])
		switch {
		case s.Stdio != nil:
			d.Transport, d.Target = mcpruntime.TransportStdio, m.commandLine(s.Stdio)
		case s.HTTP != nil:
			d.Transport, d.Target = cmp.Or(s.HTTP.Kind, mcpruntime.TransportHTTP), m.url(s.HTTP.URL)
		case s.Transport != nil:
			d.Transport = mcpruntime.TransportCustom
		}
		d.Target, d.Settings = termtext.Line(d.Target), append(m.settings(&s), c.describeRules(&s)...)
		if s.Err != nil {
			d.Error = termtext.Line(s.Err.Error())
		}
		all[i] = d
	}
	return all
}

func (m masker) settings(s *mcpruntime.Server) (lines []string) {
	add := func(present bool, key string, values ...string) {
		if present {
			lines = append(lines, termtext.Line(key+": "+cmp.Or(strings.Join(values, ", "), "none")))
		}
	}
	if p := s.Stdio; p != nil {
		add(p.Dir != "", "cwd", m.known(p.Dir))
		add(len(p.Env) > 0, "env", maskedPairs(p.Env)...)
		add(p.Environment != "", "environment_id", p.Environment)
		m.describeSandbox(p.Sandbox, add)
	}
	if h := s.HTTP; h != nil {
		add(len(h.Header) > 0, "http_headers", maskedPairs(h.Header)...)
		add(h.HeaderFunc != nil, "http_headers_helper", masked)
		if o := h.OAuth; o != nil {
			add(o.Disabled, "oauth", "false")
			add(o.ClientID != "", "oauth.client_id", m.known(o.ClientID))
			add(o.ClientSecret != "", "oauth.client_secret", masked)
			add(o.Grant == oauth.GrantEnterprise, "auth", "ema_auth")
			add(o.Grant == oauth.GrantClientCredentials, "oauth.grant", string(o.Grant))
			add(o.PrivateKey != nil, "oauth.private_key", masked)
			add(o.KeyID != "", "oauth.key_id", m.known(o.KeyID))
			add(o.ClientAssertionAudience != "", "oauth.client_assertion_audience", m.url(o.ClientAssertionAudience))
			add(o.ClientMetadataURL != "", "oauth.client_metadata_url", m.url(o.ClientMetadataURL))
			add(o.Registration != "", "oauth.registration", string(o.Registration))
			add(len(o.AuthorizationParams) > 0, "oauth.authorization_params", maskedPairs(o.AuthorizationParams)...)
			add(o.IssuerMetadataURL != "", "oauth.authorization_server_metadata_url", m.url(o.IssuerMetadataURL))
			add(o.Issuer != "", "oauth.authorization_server_issuer", m.url(o.Issuer))
			add(o.RedirectURL != "", "oauth.callback_url", m.url(o.RedirectURL))
			add(o.RedirectPort != 0, "oauth.callback_port", strconv.Itoa(o.RedirectPort))
			add(o.AssumePKCE, "oauth.assume_pkce", "true")
			add(o.OmitOfflineAccess, "oauth.offline_access", "false")
			add(o.OmitResource, "oauth_resource")
			add(o.Resource != "", "oauth_resource", m.url(o.Resource))
			add(len(o.Scopes) > 0, "scopes", m.known(strings.Join(o.Scopes, " ")))
		}
	}
	add(s.Required, "required", "true")
	add(s.Lazy, "lazy", "true")
	add(s.ParallelCalls, "supports_parallel_tool_calls", "true")
	add(s.ProtocolVersion != "", "protocol_version", s.ProtocolVersion)
	add(s.StartupTimeout != 0, "startup_timeout_sec", strconv.FormatFloat(s.StartupTimeout.Seconds(), 'f', -1, 64))
	add(s.CallTimeout != 0, "tool_timeout_sec", strconv.FormatFloat(s.CallTimeout.Seconds(), 'f', -1, 64))
	add(s.AllowTools != nil, "enabled_tools", s.AllowTools...)
	add(len(s.BlockTools) > 0, "disabled_tools", s.BlockTools...)
	add(s.Approval != "", "default_tools_approval_mode", string(s.Approval))
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		tool := s.Tools[name]
		add(tool.Approval != "", "tools."+name+".approval_mode", string(tool.Approval))
		add(tool.MaxResultBytes != 0, "tools."+name+".output_token_limit", strconv.Itoa(tool.MaxResultBytes/bytesPerToken))
	}
	return lines
}

func maskedPairs[M ~map[string]V, V any](values M) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, name+"="+masked)
	}
	return pairs
}
