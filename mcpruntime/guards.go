package mcpruntime

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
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

// offering is what one server offers, or the host, with the guards over it.
type offering struct {
	server       string
	place        toolargs.Place
	list         *pool.ToolList // nil for the host, and until the server has been listed
	instructions string
	hostTools    []HostTool
	guards       []Guard
}

func hostOffering(s *Session, tools []HostTool) offering {
	return offering{place: placeOf(nil), hostTools: tools, guards: s.servers.guardsOver(nil)}
}

func serverOffering(b *binding, st *pool.State) offering {
	return offering{server: b.server.Name, place: placeOf(b.server), list: st.List, instructions: st.Info.Instructions, guards: b.root.servers.guardsOver(b.server)}
}

// placeOf says where a server's paths lead, or those of a host tool if it is nil.
// A custom transport most often leads to this process.
func placeOf(server *Server) toolargs.Place {
	switch {
	case server == nil || server.Transport != nil:
		return toolargs.LocalPlace("")
	case server.Stdio == nil:
		return toolargs.Place{}
	case server.Stdio.Environment == "" || server.Stdio.Environment == "local":
		return toolargs.LocalPlace(server.Stdio.Dir)
	case toolargs.IsAbs(server.Stdio.Dir):
		return toolargs.Place{Dir: filepath.ToSlash(server.Stdio.Dir)}
	}
	return toolargs.Place{}
}

func (o *offering) addTo(key *digest.Builder) {
	key.Add(o.server, o.place.Dir, o.instructions)
	key.AddBool(o.place.Local, o.list != nil, o.complete())
	if o.list != nil {
		key.AddInt(o.list.Serial)
	}
	key.AddInt(uint64(len(o.guards)))
	for _, g := range o.guards {
		key.Add(g.ID())
	}
}

func (o *offering) complete() bool { return o.server == "" || o.list != nil && !o.list.Partial() }

// listing shares its definitions with the list.
func (o *offering) listing() Listing {
	l := Listing{Server: o.server, Local: o.place.Local, Dir: o.place.Dir, Complete: o.complete(), Instructions: o.instructions}
	for _, t := range o.hostTools {
		def := hostEntry(t.Name, t.Description, t.InputSchema, t.ReadOnly).def
		l.Tools = append(l.Tools, ListedTool{t.Name, def.Raw, def.Schema})
	}
	if o.list != nil {
		for _, def := range o.list.Tools {
			l.Tools = append(l.Tools, ListedTool{def.Name, def.Raw, def.Schema})
		}
	}
	return l
}

// screen is what all the guards over an offering do about it. It is immutable.
// Nil does nothing.
type screen struct {
	withholdsInstructions bool
	withheld              map[string]Ruling
	judges                map[string]judges
}

func newScreen(o *offering, host callback.Guard) *screen {
	listing := o.listing()
	sc := &screen{withheld: map[string]Ruling{}, judges: map[string]judges{}}
	for _, g := range o.guards {
		said, err := callback.Value(host, "a Guard", func() (Screening, error) { return g.Screen(&listing), nil })
		sc.withholdsInstructions = sc.withholdsInstructions || said.WithholdInstructions || err != nil
		for _, t := range listing.Tools {
			ruling, withheld := said.Withheld[t.Name]
			if err != nil {
				ruling, withheld = failedGuard, true
			}
			if _, already := sc.withheld[t.Name]; withheld && !already {
				ruling.Decision = DecisionDeny
				sc.withheld[t.Name] = ruling
			} else if judge := said.Judges[t.Name]; judge != nil {
				sc.judges[t.Name] = append(sc.judges[t.Name], judge)
			}
		}
	}
	return sc
}

var failedGuard = Ruling{Decision: DecisionDeny, Rule: "a guard", Reason: "it failed"}

func (sc *screen) withholds(tool string) (Ruling, bool) {
	if sc == nil {
		return Ruling{}, false
	}
	ruling, withheld := sc.withheld[tool]
	return ruling, withheld
}

// judges are those of all the guards over one tool.
type judges []func(*ProposedCall) Ruling

func (js judges) strictest(logger *slog.Logger, call *ProposedCall) (strictest Ruling) {
	if panics.Guard(logger, "a Guard", func() error {
		for _, judge := range js {
			if ruling := judge(call); ruling.Decision.strength() > strictest.Decision.strength() {
				strictest = ruling
			}
		}
		return nil
	}) != nil {
		return failedGuard
	}
	return strictest
}

// judgesByEntry spares each call the looking up of its server and its tool.
func judgesByEntry(segments []*segment, screens map[string]*screen) (byEntry map[*entry]judges) {
	for _, seg := range segments {
		sc := screens[seg.server]
		if sc == nil {
			continue
		}
		for name, js := range sc.judges {
			if e := seg.byTool[name]; e != nil {
				if byEntry == nil {
					byEntry = map[*entry]judges{}
				}
				byEntry[e] = js
			}
		}
	}
	return byEntry
}

// withholdsInstructions is for a status, which cannot wait for a catalog.
func withholdsInstructions(b *binding, st *pool.State) bool {
	guards := b.root.servers.guardsOver(b.server)
	if len(guards) == 0 || st.Info.Instructions == "" {
		return false
	}
	o := offering{server: b.server.Name, place: placeOf(b.server), instructions: st.Info.Instructions, guards: guards}
	return newScreen(&o, b.root.guard).withholdsInstructions
}

// guardProblems returns a function that asks each guard for its problems, once.
// A subagent hears only of its own servers.
func guardProblems(offerings []offering, n *narrowing) func() []Problem {
	return sync.OnceValue(func() (problems []Problem) {
		listings := make([]Listing, len(offerings))
		var guards []Guard
		for i := range offerings {
			listings[i], guards = offerings[i].listing(), appendNew(guards, offerings[i].guards)
		}
		for _, g := range guards {
			found, err := panics.GuardValue(nil, "a Guard", func() ([]Problem, error) { return g.Problems(listings), nil })
			if err != nil {
				found = []Problem{{Err: fmt.Errorf("the guard %q cannot tell its problems: %w", g.ID(), err)}}
			}
			for _, p := range found {
				if p.Err != nil && (p.Server == "" || n.allowsServer(p.Server)) && isOver(g, p.Server, offerings) {
					problems = append(problems, p)
				}
			}
		}
		return problems
	})
}

// isOver reports whether a guard has a say about a server. Any has one about "".
func isOver(g Guard, server string, offerings []offering) bool {
	return server == "" || slices.ContainsFunc(offerings, func(o offering) bool { return o.server == server && hasGuard(o.guards, g) })
}

func hasGuard(guards []Guard, g Guard) bool {
	return slices.ContainsFunc(guards, func(other Guard) bool { return other.ID() == g.ID() })
}

// appendNew does not write to the array of guards.
func appendNew(guards, more []Guard) []Guard {
	for _, g := range more {
		if !hasGuard(guards, g) {
			guards = append(slices.Clip(guards), g)
		}
	}
	return guards
}
