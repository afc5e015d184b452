package mcpruntime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// Validate reports what is wrong with the declaration, if anything, without
// starting it. NewSession and SetServers refuse a list with an invalid server.
// A server that is Disabled or has Err set needs only a Name.
func (s *Server) Validate() error {
	if s.Name == "" {
		return errors.New("a server has no Name")
	}
	if !s.usable() {
		return nil
	}
	if err := cmp.Or(s.checkTransport(), s.checkSettings()); err != nil {
		return fmt.Errorf("server %q: %w", s.Name, err)
	}
	return nil
}

func (s *Server) checkTransport() error {
	switch {
	case s.Stdio != nil && s.HTTP == nil && s.Transport == nil:
		if s.Stdio.Command == "" {
			return errors.New("its Stdio has no Command")
		}
	case s.HTTP != nil && s.Stdio == nil && s.Transport == nil:
		// The URL may hold a secret, so no message quotes it.
		if u, err := url.Parse(s.HTTP.URL); err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return errors.New("its URL is not an http or https URL")
		}
		if k := s.HTTP.Kind; k != "" && k != TransportHTTP && k != TransportSSE {
			return fmt.Errorf("HTTP.Kind is %q; use %q, %q or leave it empty", k, TransportHTTP, TransportSSE)
		}
	case s.Transport == nil || s.Stdio != nil || s.HTTP != nil:
		return errors.New("set exactly one of Stdio, HTTP and Transport")
	}
	return nil
}

func (s *Server) checkSettings() error {
	switch {
	case s.Sharing != "" && s.Sharing != PerSession && !s.shared():
		return fmt.Errorf("unknown Sharing %q", s.Sharing)
	case s.shared() && s.opaque():
		return errors.New("a shared server with a Transport, RoundTripper, Token or HeaderFunc needs an Identity that says whose they are")
	case s.StartupTimeout < 0 || s.CallTimeout < 0 || s.MaxCallDuration < 0:
		return errors.New("a timeout is negative")
	case s.ProtocolVersion != "" && !slices.Contains(mcp.SupportedProtocolVersions(), s.ProtocolVersion):
		return fmt.Errorf("unknown ProtocolVersion %q; use one of %s", s.ProtocolVersion, strings.Join(mcp.SupportedProtocolVersions(), ", "))
	}
	modes := []ApprovalMode{s.Approval}
	for _, t := range s.Tools {
		modes = append(modes, t.Approval)
	}
	if g := s.Gateway; g != nil {
		modes = append(modes, g.Default.Approval)
		for _, c := range g.Connectors {
			modes = append(modes, c.Approval)
			for _, t := range c.Tools {
				modes = append(modes, t.Approval)
			}
		}
	}
	for _, mode := range modes {
		if !mode.valid() {
			return fmt.Errorf("unknown approval mode %q; use auto, writes, prompt or approve", mode)
		}
	}
	return nil
}

func validateServers(servers []Server) error {
	var errs []error
	seen := make(map[string]bool, len(servers))
	for i := range servers {
		s := &servers[i]
		if seen[s.Name] {
			errs = append(errs, fmt.Errorf("server %q is declared twice", s.Name))
		}
		seen[s.Name] = true
		errs = append(errs, s.Validate())
	}
	return errors.Join(errs...)
}

func (s *Server) usable() bool { return !s.Disabled && s.Err == nil }
func (s *Server) shared() bool { return s.Sharing == PerTenant || s.Sharing == Global }

// hasFuncs reports whether reaching the server takes values that cannot be digested.
func (s *Server) hasFuncs() bool {
	h := s.HTTP
	return s.Transport != nil || h != nil && (h.RoundTripper != nil || h.Token != nil || h.HeaderFunc != nil)
}

// opaque reports whether we cannot tell this server from another with the same settings.
func (s *Server) opaque() bool { return s.hasFuncs() && s.Identity == "" }

func (s *Server) startupTimeout() time.Duration { return cmp.Or(s.StartupTimeout, 30*time.Second) }
func (s *Server) callTimeout() time.Duration    { return cmp.Or(s.CallTimeout, 300*time.Second) }

func (s *Server) maxCallDuration() time.Duration {
	return cmp.Or(s.MaxCallDuration, max(time.Hour, s.callTimeout()))
}

func (s *Server) allows(tool string) bool {
	return (s.AllowTools == nil || slices.Contains(s.AllowTools, tool)) && !slices.Contains(s.BlockTools, tool)
}

func (s *Server) transportKind() TransportKind {
	switch {
	case s.Stdio != nil:
		return TransportStdio
	case s.HTTP != nil:
		return cmp.Or(s.HTTP.Kind, TransportHTTP)
	case s.Transport != nil:
		return TransportCustom
	}
	return ""
}

// origin says where the server is, without any secret that its URL may hold.
func (s *Server) origin() string {
	if s.HTTP == nil {
		return string(s.transportKind())
	}
	u, err := url.Parse(s.HTTP.URL)
	if err != nil || u.Host == "" {
		return ""
	}
	return transport.Origin(u)
}

func (s *Server) clone() *Server {
	c := *s
	c.Stdio = s.Stdio.clone()
	if c.HTTP = clonePointer(s.HTTP); c.HTTP != nil {
		c.HTTP.Header = s.HTTP.Header.Clone()
		if c.HTTP.OAuth = clonePointer(s.HTTP.OAuth); c.HTTP.OAuth != nil {
			c.HTTP.OAuth.Scopes = slices.Clone(s.HTTP.OAuth.Scopes)
		}
	}
	c.AllowTools, c.BlockTools = slices.Clone(s.AllowTools), slices.Clone(s.BlockTools)
	c.Tools = maps.Clone(s.Tools)
	c.Policy = PolicyOverride{clonePointer(s.Policy.FullAccess), clonePointer(s.Policy.NeverAsk), clonePointer(s.Policy.NoElicitation)}
	c.Gateway = s.Gateway.clone()
	return &c
}

func (s *Stdio) clone() *Stdio {
	c := clonePointer(s)
	if c != nil {
		c.Args, c.Env, c.Unset = slices.Clone(s.Args), maps.Clone(s.Env), slices.Clone(s.Unset)
	}
	return c
}
