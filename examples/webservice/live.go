package main

import (
	"context"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

// A liveQuestion is from a server older than 2026-07-28. It cannot pause, so its
// replica waits for the answer, which any replica can put in the call's record.
// If that replica ends, so does the call.
type liveQuestion struct {
	Question questionView
	Answer   *answer
}

func (r *callRecord) live(id string) *liveQuestion {
	if i := slices.IndexFunc(r.Live, func(q liveQuestion) bool { return q.Question.ID == id }); i >= 0 {
		return &r.Live[i]
	}
	return nil
}

func (r *callRecord) dropLive(id string) {
	r.Live = slices.DeleteFunc(r.Live, func(q liveQuestion) bool { return q.Question.ID == id })
}

// askLive is the Session's Prompter. The runtime validates the answer, and asks again if need be.
func (l callLog) askLive(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	if req.CallID == "" {
		return elicitation.Response{}, nil // The page has no place for a question outside a call.
	}
	_, err := l.update(ctx, req.CallID, func(r *callRecord) {
		r.dropLive(req.ID)
		r.Live = append(r.Live, liveQuestion{Question: questionViewOf(req)})
	})
	if err != nil {
		return elicitation.Response{}, err
	}
	defer func() { // If this fails, the question goes with its call.
		_, _ = l.update(context.WithoutCancel(ctx), req.CallID, func(r *callRecord) { r.dropLive(req.ID) })
	}()
	for {
		select {
		case <-ctx.Done():
			return elicitation.Response{}, ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
		if r, _, err := l.get(ctx, req.CallID); err == nil {
			if q := r.live(req.ID); q != nil && q.Answer != nil {
				return q.Answer.response(), nil
			}
		}
	}
}

func (l callLog) answerLive(ctx context.Context, id, questionID string, given answer) error {
	_, err := l.update(ctx, id, func(r *callRecord) {
		if q := r.live(questionID); q != nil && q.Answer == nil {
			q.Answer = &given
		}
	})
	return err
}
