package watch_test

import (
	"context"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestANewDenialReachesAContributedServer(t *testing.T) {
	const file = "app/.claude/settings.json"
	l := newLab(t, file)
	l.opts.Contributors = []config.Contributor{{ID: "host", Contribute: func(context.Context) (config.Contribution, error) {
		return config.Contribution{Set: []mcpruntime.Server{{Name: "z", Stdio: &mcpruntime.Stdio{Command: "own"}}}}, nil
	}}}
	l.save(file, `{"permissions": {"deny": []}}`)
	l.start()
	l.save(file, `{"permissions": {"deny": ["mcp__z__write_*"]}}`)
	if r := l.next(); r.Err != nil || len(r.Config.Servers[0].Guards) != 1 {
		t.Errorf("got %v, and the guards %v", r.Err, r.Config.Servers[0].Guards)
	}
}
