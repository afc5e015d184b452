package elicitation

// A Policy says what may be asked, and of whom. With the zero Policy the
// reviewer is asked and then the person, and verification is off.
type Policy struct {
	// FullAccess means that nothing needs approval: plain confirmations are accepted.
	FullAccess bool
	// NeverAsk means that nobody is to be interrupted.
	NeverAsk bool
	// NoElicitation declines the servers' questions that FullAccess does not settle.
	NoElicitation bool
	// AutoDeny declines every question but a verification.
	AutoDeny bool
	// FormInput lets forms reach the person although FullAccess and NeverAsk
	// are both set. It is meant for a person's own top-level conversation.
	FormInput bool
	// Verification lets verifications reach the person. Otherwise they are cancelled.
	Verification bool
}

// A Route says who answers a question.
type Route string

// The routes.
const (
	RouteAccept             Route = "accept"               // accepted unasked
	RouteDecline            Route = "decline"              // declined unasked
	RouteCancel             Route = "cancel"               // cancelled unasked
	RouteReviewer           Route = "reviewer"             // the automatic reviewer alone
	RoutePerson             Route = "person"               // the person alone
	RouteReviewerThenPerson Route = "reviewer_then_person" // the person, if the reviewer abstains
)

// Decide returns the route of a server's question. Starting says that a
// required server is still starting. The first match wins:
//
//  1. A verification is cancelled unless enabled, and otherwise goes to the person.
//  2. AutoDeny, a suggestion or starting: decline.
//  3. Strict: the reviewer alone, or decline under NoElicitation.
//  4. FullAccess and a standard form with no fields: accept.
//  5. FullAccess, NeverAsk, FormInput, and a form with fields that is no approval: the person.
//  6. NeverAsk or NoElicitation: decline.
//  7. The reviewer, then the person.
//
// A malformed question reaches nobody and is declined. Besides one so marked,
// that is a link other than http or https, and a nested approval that is not a
// plain confirmation or names no tool.
func Decide(p Policy, req *Request, starting bool) Route {
	route, _ := decide(p, req, starting)
	return route
}

// decide also gives the reason for a refusal.
func decide(p Policy, req *Request, starting bool) (Route, string) {
	flaw := req.flaw()
	switch {
	case req.Kind == KindVerification && !p.Verification:
		return RouteCancel, "user verification is not enabled"
	case flaw != "":
		return RouteDecline, flaw
	case req.Kind == KindVerification:
		return RoutePerson, ""
	case p.AutoDeny:
		return RouteDecline, "the host is declining all questions for now"
	case req.Suggestion:
		return RouteDecline, "the host takes no tool suggestions from servers"
	case starting:
		return RouteDecline, "the host takes no questions while a required server is starting"
	case req.Strict && p.NoElicitation:
		return RouteDecline, "the host's policy allows no elicitation"
	case req.Strict:
		return RouteReviewer, ""
	case p.FullAccess && req.isPlainConfirmation():
		return RouteAccept, ""
	case p.FullAccess && p.NeverAsk && p.FormInput && req.isFormInput():
		return RoutePerson, ""
	case p.NoElicitation:
		return RouteDecline, "the host's policy allows no elicitation"
	case p.NeverAsk:
		return RouteDecline, "the host's policy is never to ask"
	}
	return RouteReviewerThenPerson, ""
}

func (req *Request) isPlainConfirmation() bool {
	return req.Kind == KindConfirm && !req.Opaque && len(req.Fields) == 0
}

func (req *Request) isFormInput() bool {
	return req.Kind == KindForm && req.Approval == nil && (req.OpaqueInput || !req.Opaque && len(req.Fields) > 0)
}

// flaw says why nobody should see the question, if so.
func (req *Request) flaw() string {
	switch {
	case req.Malformed != "":
		return req.Malformed
	case req.Nested && !req.isPlainConfirmation():
		return "a request for approval must be a form with no fields"
	case req.Nested && (req.Approval == nil || req.Approval.Tool == "" && req.Approval.Name == ""):
		return "a request for approval must name a tool"
	case req.Kind == KindURL:
		if err := checkLink(req.URL); err != nil {
			return err.Error()
		}
	}
	return ""
}
