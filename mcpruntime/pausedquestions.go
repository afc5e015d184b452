package mcpruntime

import (
	"maps"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/paused"
)

// pausedQuestions are the answers that a call was resumed with, and the questions
// at which it pauses next. An answer is used once.
type pausedQuestions struct {
	// These do not change after load.
	approvalID string
	askedBy    Ruling                          // of the approval
	given      map[string]elicitation.Response // by key

	mu       sync.Mutex
	approval elicitation.Response
	ids      map[string]string               // of the round at which it paused, by key
	unused   map[string]elicitation.Response // of given
	open     []paused.Question
}

// load takes the answers that are for the stored questions, and no others.
func (q *pausedQuestions) load(was *paused.Progress, callID string, answers map[string]elicitation.Response) {
	q.given, q.ids = map[string]elicitation.Response{}, map[string]string{}
	for key, answer := range was.Answers {
		q.given[key] = answer.Response
	}
	for _, asked := range was.Questions {
		answer := answers[asked.ID]
		if asked.Kind == elicitation.KindApproval && asked.Key == "" {
			q.approvalID, q.approval = asked.ID, answer
			if a := asked.Approval; a != nil && a.Rule != "" {
				q.askedBy = Ruling{Decision: DecisionAsk, Rule: a.Rule, Reason: a.Reason}
			}
			continue
		}
		if was.Suspended && asked.CallID == callID { // A host tool's own is not asked again.
			answer, _ = asked.Validate(answer)
		}
		if q.ids[asked.Key] = asked.ID; answer.Action != "" {
			q.given[asked.Key] = answer
		}
	}
	q.unused = maps.Clone(q.given)
}

// refusal returns the no that the approval was given. It stands even if no
// approval would be needed now.
func (q *pausedQuestions) refusal() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch q.approval.Action {
	case elicitation.Decline:
		return &DeniedError{Denial: DeniedDeclined, Reason: q.approval.Reason, Ruling: q.askedBy}
	case elicitation.Cancel:
		return &DeniedError{Denial: DeniedCancelled, Reason: q.approval.Reason, Ruling: q.askedBy}
	default:
		return nil
	}
}

func (q *pausedQuestions) takeApproval() (answer elicitation.Response) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answer, q.approval = q.approval, answer
	return answer
}

func (q *pausedQuestions) take(key string) (id string, answer elicitation.Response) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answer = q.unused[key]
	delete(q.unused, key)
	return q.ids[key], answer
}

// forgetRound is called when a round is sent: the next may use its keys again.
func (q *pausedQuestions) forgetRound() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ids, q.unused = nil, nil
}

func (q *pausedQuestions) leaveOpen(question paused.Question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = append(q.open, question)
}

func (q *pausedQuestions) clearOpen() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = nil
}

func (q *pausedQuestions) unsettled() (open []paused.Question, answers map[string]paused.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answers = map[string]paused.Answer{}
	for key, answer := range q.unused {
		answers[key] = paused.Answer{Response: answer}
	}
	return slices.Clone(q.open), answers
}
