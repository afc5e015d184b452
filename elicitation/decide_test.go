package elicitation

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The table is written out, not computed. Its columns are the eight settings of
// FullAccess (F), NeverAsk (N) and NoElicitation (E):
//
//	none, F, N, FN, E, FE, NE, FNE
//
// and its letters are accept, decline, the reviewer, the person, and both in turn.
func TestDecideExhaustively(t *testing.T) {
	routes := map[byte]Route{'a': RouteAccept, 'd': RouteDecline, 'r': RouteReviewer, 'p': RoutePerson, 'b': RouteReviewerThenPerson}
	fields, action := []Field{{Name: "x"}}, &Approval{Tool: "click"}
	const link, strict, never = "https://example.com/", "rrrrdddd", "dddddddd"
	for name, c := range map[string]struct {
		req                      Request
		plain, formInput, strict string
	}{
		"confirmation":         {Request{Kind: KindConfirm}, "badadada", "badadada", strict},
		"nested approval":      {Request{Kind: KindConfirm, Nested: true, Approval: action}, "badadada", "badadada", strict},
		"form":                 {Request{Kind: KindForm, Fields: fields}, "bbdddddd", "bbdpdddp", strict},
		"form for an approval": {Request{Kind: KindForm, Fields: fields, Approval: action}, "bbdddddd", "bbdddddd", strict},
		"opaque form":          {Request{Kind: KindForm, Opaque: true}, "bbdddddd", "bbdddddd", strict},
		"opaque confirmation":  {Request{Kind: KindConfirm, Opaque: true}, "bbdddddd", "bbdddddd", strict},
		"link":                 {Request{Kind: KindURL, URL: link}, "bbdddddd", "bbdddddd", strict},
		"verification":         {Request{Kind: KindVerification}, "pppppppp", "pppppppp", "pppppppp"},
		"script link":          {Request{Kind: KindURL, URL: "javascript:alert(1)"}, never, never, never},
		"nested link":          {Request{Kind: KindURL, URL: link, Nested: true, Approval: action}, never, never, never},
		"nested form":          {Request{Kind: KindForm, Fields: fields, Nested: true, Approval: action}, never, never, never},
		"nested, nameless":     {Request{Kind: KindConfirm, Nested: true, Approval: &Approval{}}, never, never, never},
		"nested, empty":        {Request{Kind: KindConfirm, Nested: true}, never, never, never},
	} {
		for bits := range 1 << 10 {
			on := func(bit int) bool { return bits>>bit&1 == 1 }
			p := Policy{FullAccess: on(0), NeverAsk: on(1), NoElicitation: on(2), AutoDeny: on(3), FormInput: on(4), Verification: on(5)}
			req, starting := c.req, on(6)
			req.Strict, req.Suggestion = on(7), on(8)
			if on(9) {
				req.Malformed = "a bad flag"
			}
			row, verification := c.plain, req.Kind == KindVerification
			switch {
			case on(9) || !verification && (p.AutoDeny || req.Suggestion || starting):
				row = never
			case req.Strict:
				row = c.strict
			case p.FormInput:
				row = c.formInput
			}
			want := routes[row[bits&7]]
			if verification && !p.Verification {
				want = RouteCancel
			}
			got, reason := decide(p, &req, starting)
			if Decide(p, &req, starting) != want || (reason != "") != (got == RouteDecline || got == RouteCancel) {
				t.Fatalf("%s, %+v, bits %010b: got %s (%q), want %s", name, p, bits, got, reason, want)
			}
		}
	}
}
