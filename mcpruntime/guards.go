package mcpruntime

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// A Guard withholds tools and judges calls, ahead of approval. Package rules has
// two: a set of rules, and a lock. Where guards disagree, the strictest wins.
//
// A Guard never changes: a new one takes its place. Its methods must be quick
// and safe for concurrent use, must not change what they are given, and must
// not call the Session. One that panics refuses.
type Guard interface {
	// ID identifies the guard with all its settings. Sessions whose guards have
	// the same IDs share catalogs.
	ID() string
	// Screen says what to do about one server's tools, or the host's.
	Screen(*Listing) Screening
	// Problems says what the user should know, given all of a Session's listings.
	Problems([]Listing) []Problem
}

// A Listing is what a server offers, before any filter or guard.
type Listing struct {
	// Server is the server's name. It is empty for the host's own tools.
	Server string
	// Local says that the server sees this machine's files. Dir is where its
	// relative paths are taken to start, or empty if that is not known.
	Local bool
	Dir   string
	// Complete says that Tools is the server's whole list. It is false until the
	// server has been listed, and if a page could not be read.
	Complete bool
	// Instructions is what the server says of itself.
	Instructions string
	// Tools are its tools.
	Tools []ListedTool
}

// A ListedTool is one tool of a [Listing].
type ListedTool struct {
	// Name is the server's own name for it.
	Name string
	// Definition is its JSON as the server listed it, and InputSchema that member of it.
	Definition, InputSchema json.RawMessage
}

// A Screening is what a [Guard] does about a [Listing]. The zero value does nothing.
type Screening struct {
	// WithholdInstructions keeps the server's instructions from the catalog and the status.
	WithholdInstructions bool
	// Withheld holds, by name, the tools that leave the catalog, each with the
	// Ruling that refuses a call of it.
	Withheld map[string]Ruling
	// Judges holds, by name, the function that judges each call of a tool.
	Judges map[string]func(*ProposedCall) Ruling
}

// A ProposedCall is a call that is about to be approved and sent.
type ProposedCall struct {
	// Arguments is a JSON object with no repeated key, as the hooks left it.
	Arguments json.RawMessage
	// FileArguments names the arguments whose files will be uploaded. Wherever the
	// server is, they are this machine's paths, and start at FileRoot.
	FileArguments []string
	FileRoot      string
	// ServersRead returns the servers from which the conversation, or one that it
	// is a subagent of, has taken in anything. Unless they are complete, its
	// attribution is in error, and it may have read from any.
	ServersRead func() (servers []string, complete bool)
}

// A Decision is what a rule says of a call.
type Decision string

// The decisions, from the weakest to the strongest.
const (
	// DecisionAllow counts as a remembered approval does.
	DecisionAllow Decision = "allow"
	// DecisionAsk needs approval each time. Only full access skips it.
	DecisionAsk Decision = "ask"
	// DecisionDeny refuses the call, even under full access.
	DecisionDeny Decision = "deny"
)

// A Ruling is a [Guard]'s answer about a call. The zero Ruling has no opinion.
type Ruling struct {
	// Decision is what to do. An unknown one denies.
	Decision Decision
	// Rule names the rule, as in "rule 2 of mcp.json".
	Rule string
	// Reason is what the model, or the person who is asked, is told. It may be empty.
	Reason string
}

// strength orders decisions, and takes an unknown one for the strongest.
func (d Decision) strength() int {
	switch d {
	case "":
		return 0
	case DecisionAllow:
		return 1
	case DecisionAsk:
		return 2
	}
	return 3
}

// String returns a sentence such as "rule 2 denies the call: REASON", or "" for no opinion.
func (r Ruling) String() string {
	if r.Decision == "" {
		return ""
	}
	verb := [...]string{1: " allows the call", " asks for approval", " denies the call"}[r.Decision.strength()]
	return strings.TrimSuffix(cmp.Or(r.Rule, "a rule")+verb+": "+r.Reason, ": ")
}

// refusal is the error for a call that the Ruling denies.
func (r Ruling) refusal() error {
	r.Decision = DecisionDeny
	return &DeniedError{Denial: DeniedByRule, Reason: r.Reason, Ruling: r}
}

// checkGuards refuses a nil guard, even one that is a pointer in an interface:
// that is what comes of ignoring the error of whatever should have made it.
func checkGuards(guards []Guard) error {
	for _, g := range guards {
		id, err := panics.GuardValue(nil, "its ID method", func() (string, error) { return g.ID(), nil })
		if err != nil || id == "" {
			return errors.New("a Guard is nil, or has no ID")
		}
	}
	return nil
}
