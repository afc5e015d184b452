package mcptest

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

// Reviewer answers questions from a script, in order, and abstains once that is
// used up. It serves as a Prompter, a Reviewer or a Permission hook.
type Reviewer struct {
	mu     sync.Mutex
	script []elicitation.Response
	asked  []elicitation.Request
}

// NewReviewer returns a Reviewer with a script.
func NewReviewer(script ...elicitation.Response) *Reviewer {
	return &Reviewer{script: slices.Clone(script)}
}

// Review records the question and gives the next answer.
func (r *Reviewer) Review(_ context.Context, req *elicitation.Request) (elicitation.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = append(r.asked, *req)
	if len(r.asked) > len(r.script) {
		return elicitation.Response{}, nil
	}
	return r.script[len(r.asked)-1], nil
}

// Asked returns the questions so far, in order.
func (r *Reviewer) Asked() []elicitation.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.asked)
}
