package main

import (
	"context"
	"fmt"
	"slices"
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

// question asks whether a server that the config has gained or changed may start.
type question struct {
	change *watch.Change
	answer chan bool
}

// questions holds one until the next prompt, so that it takes no line that was
// meant for something else.
var questions = make(chan question, 1)

func consent(_ context.Context, change *watch.Change) (bool, error) {
	q := question{change, make(chan bool)}
	questions <- q
	show("[the config has changed; press Enter to review it]\n")
	return <-q.answer, nil
}

// readLine returns the person's next message. It is empty if they answered a question.
func readLine(ctx context.Context) (line string, err error) {
	select {
	case q := <-questions:
		for err == nil && strings.TrimSpace(line) == "" {
			line, err = term.ReadLine(ctx, fmt.Sprintf("\n%s\nStart %s? [y/n] ", q.change, q.change.Target()))
		}
		q.answer <- slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
		return "", err
	default:
		return term.ReadLine(ctx, "\n> ")
	}
}
