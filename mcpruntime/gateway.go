package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/tooldef"
)

// Gateway configures a trusted server that fronts many apps, called connectors.
// The Session's [Profile] says which metadata names a tool's connector.
type Gateway struct {
	// Allow lists the usable connector ids. Nil allows all; otherwise tools
	// without a connector are left out too.
	Allow []string
	// Default applies where a connector's own policy is silent. Its
	// ToolsEnabled and Tools are not used.
	Default ConnectorPolicy
	// Connectors holds policies by connector id.
	Connectors map[string]ConnectorPolicy
	// SignInLink returns the link to offer when a call's connector needs signing
	// in; see [Call.Target]. Nil, an error or an empty URL offers none.
	SignInLink func(context.Context, *Call) (Link, error) `json:"-"`
}

// Link is a page that the person may open.
type Link struct {
	// Name says what the page is for, such as an app's name.
	Name string
	// URL is its http or https address.
	URL string
}

// ConnectorPolicy says which of a connector's tools are usable, and how they are
// approved. The first that applies decides: Enabled is false; the tool's own
// Enabled; ToolsEnabled; Destructive and OpenWorld.
type ConnectorPolicy struct {
	// Enabled switches the connector. Nil means the default policy's, else on.
	Enabled *bool
	// Destructive and OpenWorld, when false, leave out the tools that have that
	// hint or lack it. Nil means the default policy's, else true.
	Destructive, OpenWorld *bool
	// ToolsEnabled switches all tools without a setting of their own. Nil goes
	// by their hints.
	ToolsEnabled *bool
	// Approval is the tools' mode. Empty means the default policy's, else the server's.
	Approval ApprovalMode
	// AutoReview is like Server.AutoReview. Nil means the default policy's, else
	// the server's.
	AutoReview *bool
	// Tools holds settings by the tool's name, else its title.
	Tools map[string]ConnectorTool
}

// ConnectorTool adjusts one tool of a connector.
type ConnectorTool struct {
	// Enabled switches the tool. Nil leaves it to the connector's policy.
	Enabled *bool
	// Approval is the tool's mode. Empty means its connector's.
	Approval ApprovalMode

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Connector is the app and account behind a gateway's tool.
type Connector struct {
	ID, Name, Description string
	// Account identifies the linked account, if the gateway names one.
	Account string
}

// connectorRule is a gateway's policy, resolved for one tool.
type connectorRule struct {
	enabled    bool
	approval   ApprovalMode
	autoReview *bool
}

func (g *Gateway) rule(connectorID, name, title string, h tooldef.Hints) connectorRule {
	own := g.Connectors[connectorID]
	tool, ok := own.Tools[name]
	if !ok && title != "" {
		tool = own.Tools[title]
	}
	rule := connectorRule{
		approval:   cmp.Or(tool.Approval, own.Approval, g.Default.Approval),
		autoReview: cmp.Or(own.AutoReview, g.Default.AutoReview),
	}
	switch {
	case g.Allow != nil && !slices.Contains(g.Allow, connectorID):
	case !valueOr(cmp.Or(own.Enabled, g.Default.Enabled), true):
	case tool.Enabled != nil:
		rule.enabled = *tool.Enabled
	case own.ToolsEnabled != nil:
		rule.enabled = *own.ToolsEnabled
	default:
		destructive := valueOr(cmp.Or(own.Destructive, g.Default.Destructive), true)
		openWorld := valueOr(cmp.Or(own.OpenWorld, g.Default.OpenWorld), true)
		rule.enabled = (destructive || h.Destructive == tooldef.False) && (openWorld || h.OpenWorld == tooldef.False)
	}
	return rule
}

func (g *Gateway) clone() *Gateway {
	if g == nil {
		return nil
	}
	c := *g
	c.Allow = slices.Clone(g.Allow)
	c.Default = g.Default.clone()
	c.Connectors = maps.Clone(g.Connectors)
	for id, p := range c.Connectors {
		c.Connectors[id] = p.clone()
	}
	return &c
}

func (p ConnectorPolicy) clone() ConnectorPolicy {
	for _, flag := range []**bool{&p.Enabled, &p.Destructive, &p.OpenWorld, &p.ToolsEnabled, &p.AutoReview} {
		*flag = clonePointer(*flag)
	}
	p.Tools = maps.Clone(p.Tools)
	for name, tool := range p.Tools {
		tool.Enabled = clonePointer(tool.Enabled)
		p.Tools[name] = tool
	}
	return p
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// offerSignIn gives the person a link when a gateway's error result reports that
// the tool's own connector needs signing in. If they accept, it changes the
// result to tell the model to try again. The question's link and words are
// never the result's.
func offerSignIn(ctx context.Context, call *Call, server *Server, connector Connector, res *Result) {
	s := call.Session()
	read, linkFor := s.opts.Profile.ReadSignIn, server.Gateway.SignInLink
	if p := s.policyFor(s.currentOr(server)); read == nil || linkFor == nil || connector.ID == "" || connector != call.Target().Connector || p.NeverAsk || p.NoElicitation {
		return
	}
	var report *SignIn
	var link Link
	var meta map[string]json.RawMessage
	err := s.guard.Run("ReadSignIn or SignInLink", func() (err error) {
		shown := *res
		shown.CallID, shown.Name = call.ID, call.Name
		if report = read(&shown); report != nil && cmp.Or(report.ConnectorID, connector.ID) == connector.ID {
			if link, err = linkFor(ctx, clonePointer(call)); err == nil && report.Meta != nil {
				meta = report.Meta(connector.ID, link)
			}
		}
		return err
	})
	if err != nil {
		s.m.logger.Warn("no sign-in link could be made", "server", server.Name, "error", err)
		return
	}
	if u, err := url.Parse(link.URL); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return
	}

	name := cmp.Or(link.Name, connector.ID)
	outcome := newQuestion(s, &elicitation.Request{
		ID: report.QuestionID, Kind: elicitation.KindURL, URL: link.URL, Server: server.Name, CallID: call.ID, TurnID: call.TurnID,
		Message: fmt.Sprintf("%s %s to use its tools.", cmp.Or(report.Action, "Sign in to"), name), Meta: meta,
	}).askPerson(ctx, call.run.prompter(), server)
	if outcome.Action != elicitation.Accept {
		return
	}
	if err := s.RefreshTools(ctx, server.Name); err != nil {
		s.m.logger.Warn("tools could not be refreshed after a sign-in", "server", server.Name, "error", err)
	}
	res.Err = errkind.Errorf(ErrTool, "%s needed signing in, and the user has now done that. Call the tool again.", name)
	res.Content, res.Structured = TextResult(res.Err.Error()).Content, nil
}
