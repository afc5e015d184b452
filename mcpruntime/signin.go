package mcpruntime

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

// offerSignIn gives the person a link when a gateway's error result reports that
// the tool's own connector needs signing in. If they accept, it changes the
// result to tell the model to try again. Nothing in the question is the result's.
func (x *execution) offerSignIn(ctx context.Context, server *Server, e *entry, res *Result) {
	s, connector := x.s, e.tool.Connector
	read, linkFor := s.opts.Profile.ReadSignIn, server.Gateway.SignInLink
	if p := s.policyFor(s.currentOr(server)); read == nil || linkFor == nil || connector.ID == "" || connector != x.info.Target.Connector || p.NeverAsk || p.NoElicitation {
		return
	}
	var report *SignIn
	var link Link
	err := callHost(s.m.logger, "ReadSignIn or SignInLink", func() (err error) {
		shown := *res
		shown.CallID, shown.Name = x.call.ID, x.call.Name
		if report = read(&shown); report != nil && cmp.Or(report.ConnectorID, connector.ID) == connector.ID {
			link, err = linkFor(ctx, clonePointer(x.call))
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
	outcome := s.askPerson(ctx, &elicitation.Request{
		ID: report.QuestionID, Kind: elicitation.KindURL, URL: link.URL, Server: server.Name, CallID: x.call.ID, TurnID: x.call.TurnID,
		Message: fmt.Sprintf("%s %s to use its tools.", cmp.Or(report.Action, "Sign in to"), name),
	}, server)
	if outcome.Action != elicitation.Accept {
		return
	}
	if err := s.RefreshTools(ctx, server.Name); err != nil {
		s.m.logger.Warn("tools could not be refreshed after a sign-in", "server", server.Name, "error", err)
	}
	res.Err = failf(ErrTool, "%s needed signing in, and the user has now done that. Call the tool again.", name)
	res.Content, res.Structured = TextResult(res.Err.Error()).Content, nil
}
