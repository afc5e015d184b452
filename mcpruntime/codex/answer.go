package codex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

const keyReviewer = "approvals_reviewer"

// writeAnswer puts into _meta what has no standard place in an answer. The
// reviewer's mark and persist are always written here, so that an answer's own
// Meta can claim neither a review nor a choice that was not offered.
func writeAnswer(req *elicitation.Request, outcome elicitation.Outcome) elicitation.Response {
	if req.Kind == elicitation.KindVerification {
		return writeVerification(outcome)
	}
	response, meta := outcome.Response, object(outcome.Meta).clone()
	remember := cmp.Or(response.Remember, elicitation.Remember(meta.text(keyPersist)))
	delete(meta, keyPersist)
	delete(meta, keyReviewer)

	if outcome.By == elicitation.ByReviewer {
		meta.setText(keyReviewer, "auto_review")
	}
	switch {
	case req.Strict && response.Action != elicitation.Accept:
		meta.setText("message", withStrictAdvice(response.Reason))
	case response.Action == elicitation.Decline:
		meta.setText("message", response.Reason)
	case response.Action == elicitation.Accept && slices.Contains(req.Remember, remember):
		meta.setText(keyPersist, string(remember))
	}
	if response.Meta = nil; len(meta) > 0 {
		response.Meta = meta
	}
	return response
}

// withStrictAdvice words a refusal under strict review, which the server passes on
// to the model. No person has seen the action, so only one can overrule it.
func withStrictAdvice(reason string) string {
	const advice = "Do not go on with this action, by this or any other means, without the user's explicit approval."
	if reason = strings.TrimRight(reason, ". \n"); reason == "" {
		return advice
	}
	return reason + ". " + advice
}
