package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	barCells = 20
	// barMessageChars keeps the line within 80 columns even in double-width characters.
	barMessageChars = 25
	eraseLine       = "\r\x1b[K"
)

// progressBar shows a call's progress on one line of a terminal, between start and stop.
type progressBar struct {
	out io.Writer

	mu        sync.Mutex
	running   bool
	drawn     bool
	questions int // how many are open
}

func (b *progressBar) start() { b.change(func() { b.running = true }) }
func (b *progressBar) stop()  { b.change(func() { b.running = false }) }

// change erases the bar, and changes its state.
func (b *progressBar) change(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.drawn {
		fmt.Fprint(b.out, eraseLine)
		b.drawn = false
	}
	do()
}

func (b *progressBar) update(p mcpruntime.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running && b.questions == 0 {
		fmt.Fprint(b.out, eraseLine+progressLine(p))
		b.drawn = true
	}
}

// hiddenDuring keeps the bar from drawing over a question to the person.
func (b *progressBar) hiddenDuring(person elicitation.Reviewer) elicitation.Reviewer {
	return elicitation.ReviewerFunc(func(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
		b.change(func() { b.questions++ })
		defer b.change(func() { b.questions-- })
		return person.Review(ctx, req)
	})
}

func progressLine(p mcpruntime.Progress) string {
	message := summarize(termtext.Line(p.Message), barMessageChars)
	if p.Total <= 0 {
		return fmt.Sprintf("[%.6g] %s", p.Done, message)
	}
	share := min(max(p.Done/p.Total, 0), 1)
	return fmt.Sprintf("[%-*s] %3.0f%% %s", barCells, strings.Repeat("#", int(share*barCells)), share*100, message)
}
