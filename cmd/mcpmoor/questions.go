package main

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

// questions is the Session's Prompter. The command makes one call at a time.
// That call's questions are recorded and go to its own answerer, so a question
// left over from an earlier call never takes the answers of a later one.
type questions struct {
	// others answers what the running call did not ask.
	others elicitation.Reviewer

	mu       sync.Mutex
	calls    int
	callID   string // empty between calls
	answerer elicitation.Reviewer
	asked    []questionJSON
}

// begin returns the id for the next call.
func (q *questions) begin(answerer elicitation.Reviewer) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.calls++
	q.callID, q.answerer, q.asked = "call-"+strconv.Itoa(q.calls), answerer, nil
	return q.callID
}

// end returns what the call asked.
func (q *questions) end() []questionJSON {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.callID = ""
	return q.asked
}

func (q *questions) Review(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	q.mu.Lock()
	who := q.others
	if q.callID != "" && req.CallID == q.callID {
		who = q.answerer
		q.asked = append(q.asked, questionJSON{req.Kind, req.Message})
	}
	q.mu.Unlock()
	return who.Review(ctx, req)
}

// answerJSON is an answer that comes with a call in the batch protocol.
type answerJSON struct {
	Action   elicitation.Action   `json:"action"`
	Content  json.RawMessage      `json:"content"`
	Remember elicitation.Remember `json:"remember"`
}

// scripted gives its answers in order, one for each question, and then abstains.
func scripted(answers ...answerJSON) elicitation.Reviewer {
	left := make(chan answerJSON, len(answers))
	for _, answer := range answers {
		left <- answer
	}
	close(left)
	return elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
		answer := <-left
		return elicitation.Response{Action: answer.Action, Content: answer.Content, Remember: answer.Remember}, nil
	})
}
