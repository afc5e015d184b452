package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation/terminal"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config/watch"
)

// show prints around an open prompt. A model or a server must not move the cursor.
func show(format string, args ...any) {
	fmt.Fprint(term, terminal.Escape(fmt.Sprintf(format, args...)))
}

func showError(err error) {
	if err != nil {
		show("\n[%v]\n", err)
	}
}

func showEvent(e mcpruntime.Event) {
	switch e.Kind {
	case mcpruntime.EventCallStart:
		show("\n[calling %s]\n", e.Call.Target.Name)
	case mcpruntime.EventServerState:
		showError(e.Status.Err)
	}
}

func showReload(r *watch.Reload) {
	for _, change := range r.Changes {
		show("[%s]\n", change)
	}
	for _, problem := range r.Config.Problems {
		show("[%s]\n", problem)
	}
	showError(r.Err)
}

// consent asks before a server that the config has gained or changed is started.
func consent(ctx context.Context, change *watch.Change) (bool, error) {
	show("[the config has changed; press Enter to review it]\n")
	line, err := term.ReadLine(ctx, fmt.Sprintf("%s\nStart %s? [y/N] ", change, change.Target()))
	return strings.EqualFold(strings.TrimSpace(line), "y"), err
}
