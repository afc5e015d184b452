package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// questions is the Session's Prompter. The command makes one call at a time.
// That call's questions are recorded and go to its own answerer, so a question
// left over from an earlier call never takes the answers of a later one.
type questions struct {
	// others answers what the running call did not ask.
	others elicitation.Reviewer

	mu       sync.Mutex
	callID   string // empty between calls
	sentTo   string // the call's server, once the call is on its way
	answerer elicitation.Reviewer
	asked    []questionJSON
}

// begin returns the id for the next call.
func (q *questions) begin(answerer elicitation.Reviewer) string {
	id := "call_" + rand.Text()
	q.beginAs(id, answerer)
	return id
}

// beginAs is begin for a call that has an id already.
func (q *questions) beginAs(callID string, answerer elicitation.Reviewer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.callID, q.answerer, q.asked = callID, answerer, nil
}

// sending is a MetaFunc, since those run just before a request is sent. It adds nothing.
func (q *questions) sending(_ context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if parent := req.Call.Parent; req.Call.ID == q.callID || parent != nil && parent.ID == q.callID {
		q.sentTo = req.Call.Target().Server
	}
	return nil, nil
}

// end returns what the call asked.
func (q *questions) end() []questionJSON {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.callID, q.sentTo = "", ""
	return q.asked
}

func (q *questions) Review(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	q.mu.Lock()
	who := q.others
	if ctx.Err() == nil && q.fromRunningCall(req) {
		who = q.answerer
		q.asked = append(q.asked, questionOf(req))
	}
	q.mu.Unlock()
	return who.Review(ctx, req)
}

// fromRunningCall needs q.mu. Before 2026-07-28 a stdio server cannot say which
// call its question is for, so that one counts if the server has the running call.
func (q *questions) fromRunningCall(req *elicitation.Request) bool {
	if req.CallID != "" {
		return cmp.Or(req.ParentCallID, req.CallID) == q.callID
	}
	return q.sentTo != "" && req.Server == q.sentTo
}

// answerJSON is an answer that comes with a call in the batch protocol.
type answerJSON struct {
	Action   elicitation.Action   `json:"action"`
	Content  json.RawMessage      `json:"content"`
	Remember elicitation.Remember `json:"remember"`
	Extent   elicitation.Extent   `json:"extent"`
}

func (a answerJSON) response() elicitation.Response {
	return elicitation.Response{Action: a.Action, Content: a.Content, Remember: a.Remember, Extent: a.Extent}
}

// scripted gives its answers in order, one for each question, and then abstains.
func scripted(answers ...answerJSON) elicitation.Reviewer {
	left := make(chan answerJSON, len(answers))
	for _, answer := range answers {
		left <- answer
	}
	close(left)
	return elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
		return (<-left).response(), nil
	})
}
