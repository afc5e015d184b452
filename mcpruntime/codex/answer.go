package codex

import (
	"cmp"
	"slices"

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
