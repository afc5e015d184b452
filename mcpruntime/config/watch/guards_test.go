package watch

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestRulesThatOnlyRestrictNeedNoConsent(t *testing.T) {
	under := func(top string) *mcpruntime.Server {
		data := []byte(`{` + top + `"mcpServers": {"s": {"command": "a"}}}`)
		c, err := config.Resolve(&config.Options{HonorAllowRules: true}, config.Layers{Files: []config.File{{Path: "a.json", Data: data}}})
		if err != nil {
			t.Fatal(err)
		}
		return &c.Servers[0]
	}
	const allow, askX, askY = `{"decision": "allow"}`, `{"decision": "ask", "tool": "x"}`, `{"decision": "ask", "tool": "y"}`
	rules := func(list string) string { return `"rules": [` + list + `],` }
	permissions := func(lists string) string { return `"permissions": {` + lists + `},` }
	for _, c := range []struct {
		old, next string
		whole     bool
		// x, y and z are what is then said of those tools without consent.
		x, y, z mcpruntime.Decision
	}{
		{"", rules(askX), true, "ask", "", ""},
		{rules(askX + "," + allow), rules(askY + "," + askX), true, "ask", "ask", ""},
		{rules(askX), "", false, "ask", "", ""},
		{rules(askX), rules(askY + "," + allow), false, "ask", "ask", ""},
		{"", rules(`{"decision": "allow", "server": "other"}`), true, "", "", ""},
		{rules(`{"decision": "ask", "server": "other"}`), "", true, "", "", ""},
		{"", rules(`{"decision": "allow", "server": "s*"}`), false, "", "", ""},
		{permissions(`"ask": ["mcp__s__x*"]`), permissions(`"ask": ["mcp__s__y*", "mcp__s__x*"]`), true, "ask", "ask", ""},
		{permissions(`"ask": ["mcp__s__x*"]`), permissions(`"ask": ["mcp__s__y*"]`), false, "ask", "ask", ""},
		{"", permissions(`"allow": ["mcp__s"]`), false, "", "", ""},
	} {
		s, whole := Change{Old: under(c.old), New: under(c.next)}.withoutConsent()
		said := map[string]mcpruntime.Decision{}
		for _, g := range s.Guards {
			for tool, judge := range g.Screen(&mcpruntime.Listing{Server: "s", Tools: []mcpruntime.ListedTool{{Name: "x"}, {Name: "y"}, {Name: "z"}}}).Judges {
				said[tool] = max(said[tool], judge(&mcpruntime.ProposedCall{}).Decision)
			}
		}
		if whole != c.whole || said["x"] != c.x || said["y"] != c.y || said["z"] != c.z || !same(under(c.next), under(c.next)) {
			t.Errorf("from %s to %s: got %v, %v", c.old, c.next, whole, said)
		}
	}
}

func TestTargetSaysWhichRestrictionsAreLifted(t *testing.T) {
	server := func(toml string) *mcpruntime.Server {
		c, err := config.Resolve(nil, config.Layers{Files: []config.File{{Path: "config.toml", Data: []byte("[mcp_servers.s]\ncommand = 'a'\n" + toml)}}})
		if err != nil || c.Servers[0].Err != nil {
			t.Fatal(err, c)
		}
		return &c.Servers[0]
	}
	for restriction, want := range map[string]string{
		"[[rules]]\ndecision = 'ask'":                     "a (with looser rules)",
		"disabled_tools = ['x']":                          "a (with more of its tools)",
		"enabled_tools = []":                              "a (with more of its tools)",
		"default_tools_approval_mode = 'prompt'":          "a (with less need for approval)",
		"[mcp_servers.s.tools.x]\napproval_mode='prompt'": "a (with less need for approval)",
		"sandboxEnabled = true":                           "a (with less confinement)",
	} {
		strict, loose := server(restriction), server("")
		if lifted, added := (Change{Old: strict, New: loose}).Target(), (Change{Old: loose, New: strict}).Target(); lifted != want || added != "a" {
			t.Errorf("%s: lifting it gives %q, and adding it %q", restriction, lifted, added)
		}
	}
}
