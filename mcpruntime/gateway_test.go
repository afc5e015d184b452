package mcpruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

const mailApp = `"_meta":{"app":"m1","app_name":"Mail","about":"Your inbox.","account":"ann","ui":{"resourceUri":"ui://inbox"}}`

func gatewayServer() *testserver.Server {
	return &testserver.Server{Act: returnArguments, Tools: listing(
		toolWith("mail_read", `"title":"Mail_Read","annotations":{"destructiveHint":false,"openWorldHint":false},`+mailApp),
		toolWith("mail_send", `"annotations":{"destructiveHint":false},`+mailApp),
		toolWith("mail_purge", `"annotations":{"openWorldHint":false},`+mailApp),
		toolWith("list", `"_meta":{"app":"d1","app_name":"Drive"}`),
		testserver.Tool("status"),
	)}
}

// asGateway trusts the server as a gateway, unless g is nil.
func asGateway(g *mcpruntime.Gateway) tuning {
	return func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
		o.Names.Scheme = toolnames.SchemeCodex // Its connectors' names are easier to read.
		s.Gateway, o.Profile = g, &mcpruntime.Profile{
			ToolKeys: mcpruntime.ToolKeys{
				ConnectorID: []string{"app"}, ConnectorName: []string{"name", "app_name"}, ConnectorDescription: []string{"about"}, Account: []string{"account"},
			},
			ReadSignIn: func(res *mcpruntime.Result) *mcpruntime.SignIn {
				if id, ok := rawjson.String(rawjson.Get(res.Meta, "sign_in")); ok {
					return &mcpruntime.SignIn{ConnectorID: id}
				}
				return nil
			},
		}
	}
}

func catalogNames(tools []mcpruntime.Tool) string {
	var names []string
	for _, tool := range tools {
		names = append(names, strings.TrimPrefix(tool.Name, "mcp__srv__"))
	}
	return strings.Join(names, " ")
}

func TestConnectorsAreBelievedOnlyFromAGateway(t *testing.T) {
	if tools := newRig(t, gatewayServer(), asGateway(nil)).catalog().Tools(); catalogNames(tools) != "list mail_purge mail_read mail_send status" ||
		slices.ContainsFunc(tools, func(tool mcpruntime.Tool) bool { return tool.Connector != mcpruntime.Connector{} }) {
		t.Errorf("an ordinary server's tools: %+v", tools)
	}

	person := mcptest.NewReviewer(sayYes)
	r := newRig(t, gatewayServer(), asGateway(&mcpruntime.Gateway{}), withPrompter(person), func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.Source.PluginID = "apps" })
	mail := mcpruntime.Connector{ID: "m1", Name: "Mail", Description: "Your inbox.", Account: "ann"}
	if tool, _ := r.catalog().Lookup("mcp__srv__mail__read"); tool.Connector != mail || tool.Title != "Read" || tool.NamespaceDescription != "Your inbox." {
		t.Errorf("got %+v among %s", tool, catalogNames(r.catalog().Tools()))
	}
	wantDenial(t, r.named("mcp__srv__mail__send", ""), "")
	if q := person.Asked()[0]; q.Approval.ConnectorID != "m1" || q.Message != `Allow "Mail" to run "mail_send"?` {
		t.Errorf("asked %q about %+v", q.Message, q.Approval)
	}
	for _, e := range r.finalEvents(mcpruntime.EventCallStart, mcpruntime.EventCallEnd) {
		if target := e.Call.Target; target.Connector != mail || target.Widget != "ui://inbox" || target.Source.PluginID != "apps" {
			t.Errorf("%s has %+v", e.Kind, target)
		}
	}
}

func TestConnectorPolicy(t *testing.T) {
	type policies = map[string]mcpruntime.ConnectorPolicy
	type tools = map[string]mcpruntime.ConnectorTool
	on, off := new(true), new(false)
	r := newRig(t, gatewayServer(), asGateway(nil), unapproved)
	for i, c := range []struct {
		gateway mcpruntime.Gateway
		want    string
	}{
		{mcpruntime.Gateway{}, "list mail_purge mail_read mail_send status"},
		{mcpruntime.Gateway{Allow: []string{"d1"}, Connectors: policies{"m1": {Enabled: on}}}, "list"},
		{mcpruntime.Gateway{Allow: []string{}}, ""},
		{mcpruntime.Gateway{Default: mcpruntime.ConnectorPolicy{Enabled: off}, Connectors: policies{"d1": {Enabled: on}}}, "list"},
		{mcpruntime.Gateway{Connectors: policies{"m1": {Enabled: off, Tools: tools{"mail_read": {Enabled: on}}}}}, "list status"},
		{mcpruntime.Gateway{Default: mcpruntime.ConnectorPolicy{Destructive: off}}, "mail_read mail_send"},
		{mcpruntime.Gateway{Default: mcpruntime.ConnectorPolicy{OpenWorld: off}, Connectors: policies{"d1": {OpenWorld: on}}}, "list mail_purge mail_read"},
		{mcpruntime.Gateway{Allow: []string{"m1"}, Connectors: policies{"m1": {Destructive: off, ToolsEnabled: on}}}, "mail_purge mail_read mail_send"},
		{mcpruntime.Gateway{Allow: []string{"m1"}, Connectors: policies{"m1": {ToolsEnabled: off, Tools: tools{"Read": {Enabled: on}}}}}, "mail_read"},
		{mcpruntime.Gateway{Allow: []string{"m1"}, Connectors: policies{"m1": {Tools: tools{"Mail_Read": {Enabled: off}, "mail_send": {Enabled: off}}}}}, "mail_purge"},
	} {
		r.reload(func(s *mcpruntime.Server) { s.Gateway = &c.gateway })
		var usable []string
		for _, tool := range strings.Fields("list mail_purge mail_read mail_send status") {
			if r.call(tool, "").Err == nil {
				usable = append(usable, tool)
			}
		}
		if got := strings.Join(usable, " "); got != c.want || len(r.catalog().Tools()) != len(usable) {
			t.Errorf("case %d: %q can be called, want %q; the catalog has %s", i, got, c.want, catalogNames(r.catalog().Tools()))
		}
	}
}

func TestAConnectorsApprovalSettings(t *testing.T) {
	gateway := &mcpruntime.Gateway{
		Default: mcpruntime.ConnectorPolicy{Approval: mcpruntime.ApprovalWrites},
		Connectors: map[string]mcpruntime.ConnectorPolicy{"m1": {
			Approval: mcpruntime.ApprovalPrompt, AutoReview: new(true),
			Tools: map[string]mcpruntime.ConnectorTool{"mail_send": {Approval: mcpruntime.ApprovalApprove}},
		}},
	}
	r := newRig(t, gatewayServer(), asGateway(gateway), unapproved, withPrompter(answering(sayNo, nil)),
		func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Reviewer = answering(sayNo, nil) })
	wantDenial(t, r.call("mail_send", ""), "")
	wantDenial(t, r.call("mail_read", ""), mcpruntime.DeniedByReviewer)
	wantDenial(t, r.call("list", ""), mcpruntime.DeniedDeclined)

	gateway.Connectors["m1"].Tools["mail_send"] = mcpruntime.ConnectorTool{Approval: "Prompt"}
	if err := r.SetServers([]mcpruntime.Server{r.server}); err == nil {
		t.Error("a misspelt mode was taken")
	}
}

func TestSigningInToAConnector(t *testing.T) {
	const link = "https://host.example.com/connect/m1"
	for name, c := range map[string]struct {
		isError        bool
		connector, url string
		policy         mcpruntime.Policy
		answer         elicitation.Response
		asked, retry   bool
	}{
		"accepted":          {isError: true, connector: "m1", url: link, answer: sayYes, asked: true, retry: true},
		"declined":          {isError: true, connector: "m1", url: link, answer: sayNo, asked: true},
		"another connector": {isError: true, connector: "d1", url: link, answer: sayYes},
		"no error":          {connector: "m1", url: link, answer: sayYes},
		"no link":           {isError: true, connector: "m1", answer: sayYes},
		"a script":          {isError: true, connector: "m1", url: "javascript:alert(1)", answer: sayYes},
		"never ask":         {isError: true, connector: "m1", url: link, answer: sayYes, policy: mcpruntime.Policy{NeverAsk: true}},
		"no elicitation":    {isError: true, connector: "m1", url: link, answer: sayYes, policy: mcpruntime.Policy{NoElicitation: true}},
	} {
		t.Run(name, func(t *testing.T) {
			person := mcptest.NewReviewer(c.answer)
			gateway := &mcpruntime.Gateway{SignInLink: func(context.Context, *mcpruntime.Call) (mcpruntime.Link, error) {
				return mcpruntime.Link{Name: "Acme Mail", URL: c.url}, nil
			}}
			r := newRig(t, gatewayServer(), asGateway(gateway), unapproved, withPrompter(person))
			r.SetPolicy(c.policy)
			res := r.do(&mcpruntime.Call{Server: "srv", Tool: "mail_read", Arguments: json.RawMessage(fmt.Sprintf(
				`{"isError":%v,"content":[{"type":"text","text":"expired"}],"_meta":{"sign_in":%q,"url":"https://other.example.com"}}`, c.isError, c.connector))})

			asked := person.Asked()
			if (len(asked) == 1) != c.asked || c.asked && (asked[0].URL != link || asked[0].Message != "Sign in to Acme Mail to use its tools.") {
				t.Errorf("asked %+v", asked)
			}
			refreshed := strings.Count(strings.Join(r.notes.Noted("methods"), " "), "tools/list") == 2
			if strings.Contains(res.Text(), "Call the tool again") != c.retry || (res.Text() == "expired") == c.retry || refreshed != c.retry || (res.Err != nil) != c.isError {
				t.Errorf("the model got %q (%v); refreshed: %v", res.Text(), res.Err, refreshed)
			}
			r.wantActs("mail_read")
		})
	}
}
