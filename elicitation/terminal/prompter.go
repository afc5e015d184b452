package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const maxLineBytes = 1 << 20

// A Prompter puts questions to a person, one at a time. It is safe for
// concurrent use.
type Prompter struct {
	in     io.Reader
	screen screen
	// turn is held by whoever is talking to the person, and guards pending.
	turn chan struct{}
	// pending delivers a read that outlived the question it was for, or is nil.
	pending chan line
}

type line struct {
	text string
	err  error
}

// New returns a Prompter that reads answers from in and writes to out. It
// reads only while it waits for an answer, and never past the end of a line.
//
// A read cannot be interrupted: after a question is withdrawn, one goroutine
// stays in it until a line arrives or in is closed. So a host that takes its
// own input from in should do so with [Prompter.ReadLine].
func New(in io.Reader, out io.Writer) *Prompter {
	return &Prompter{in: in, screen: screen{out: out}, turn: make(chan struct{}, 1)}
}

// Review shows req and waits for the answer. It abstains at the end of input,
// since nobody is there, and for a question that a terminal cannot answer,
// such as a verification. A line meant for a withdrawn question never answers
// the next one.
func (p *Prompter) Review(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	if err := p.acquire(ctx); err != nil {
		return elicitation.Response{}, err
	}
	defer p.release()
	d := &dialog{p: p, ctx: ctx, req: req}
	answer := d.run()
	if d.err == nil {
		d.err = p.screen.show(d.unshown(), "")
	}
	switch {
	case d.err == nil:
		return answer, nil
	case ctx.Err() != nil:
		_ = p.screen.show("\n(The question was withdrawn.)\n", "")
	case errors.Is(d.err, io.EOF):
		_ = p.screen.show("\n(No answer: the input has ended.)\n", "")
		return elicitation.Response{}, nil
	}
	return elicitation.Response{}, d.err
}

// ReadLine shows prompt as it is and returns the next line, without its ending.
// Questions wait until it returns. At the end of input the error is [io.EOF].
func (p *Prompter) ReadLine(ctx context.Context, prompt string) (string, error) {
	if err := p.acquire(ctx); err != nil {
		return "", err
	}
	defer p.release()
	p.dropStaleLine()
	return p.ask(ctx, prompt, prompt)
}

// Write prints the host's own text, such as events or a model's streamed answer.
// It never waits for an answer and never breaks into a question: while a prompt
// is open, whole lines are printed and the prompt is shown again below them.
// The text is written as it is, so [Escape] what a server or a model wrote.
func (p *Prompter) Write(text []byte) (int, error) {
	if err := p.screen.print(text); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Escape makes a model's or a server's text safe to print: whatever could move the
// cursor, or hide or reorder text, becomes an escape such as \x1b.
func Escape(text string) string { return termtext.Escape(text) }

// ask shows text, which ends in a prompt, and reads the answer.
func (p *Prompter) ask(ctx context.Context, text, again string) (answer string, err error) {
	defer func() { p.screen.closePrompt(err == nil) }()
	if err := p.screen.show(text, again); err != nil {
		return "", err
	}
	return p.read(ctx)
}

func (p *Prompter) acquire(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case p.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Prompter) release() { <-p.turn }

// dropStaleLine forgets a late answer to a withdrawn question, if it has come.
func (p *Prompter) dropStaleLine() {
	select {
	case <-p.pending:
		p.pending = nil
	default:
	}
}

func (p *Prompter) read(ctx context.Context) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if p.pending == nil {
		result := make(chan line, 1)
		p.pending = result
		go func() { result <- readLine(p.in) }()
	}
	select {
	case l := <-p.pending:
		p.pending = nil
		return l.text, l.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// readLine reads a byte at a time, to leave what follows the line to others.
func readLine(in io.Reader) line {
	var text []byte
	var b [1]byte
	for len(text) <= maxLineBytes {
		_, err := io.ReadFull(in, b[:])
		switch {
		case err == nil && b[0] != '\n':
			text = append(text, b[0])
		case err == nil || errors.Is(err, io.EOF) && len(text) > 0:
			return line{text: strings.TrimSuffix(string(text), "\r")}
		default:
			return line{err: err}
		}
	}
	return line{err: fmt.Errorf("the answer is longer than %d bytes", maxLineBytes)}
}
