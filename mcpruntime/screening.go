package mcpruntime

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
)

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
