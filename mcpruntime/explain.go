package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
)

// An Explanation says what would happen to a call, and why.
type Explanation struct {
	// Decision is DecisionAllow if the call would run unasked, DecisionAsk if it
	// would wait for approval, and DecisionDeny if it would be refused.
	Decision Decision
	// Why says so in words.
	Why string
	// Ruling is the strictest rule that matches, even if policy overrides it. It is
	// zero if none does.
	Ruling Ruling
	// Target is the tool, and Arguments what it would be sent, unless a hook changed
	// them. Arguments is nil for a tool that is withheld.
	Target    Target
	Arguments json.RawMessage
}

// explainCall takes a call through the pipeline as far as approval, without its
// hooks, events and history.
func explainCall(ctx context.Context, s *Session, call *Call) (*Explanation, error) {
	r := &run{s: s, call: *call, info: &CallInfo{}, byModel: call.Name != ""}
	ctx, err := s.life.begin(ctx, &r.activity, newWork)
	if err != nil {
		return nil, err
	}
	defer r.activity.end()
	if err = r.resolve(ctx); err == nil {
		err = r.restoreArguments()
	}
	x := &Explanation{Target: Target{Name: call.Name, Server: call.Server, Tool: call.Tool}}
	weigh := func(server *Server, v *view, e *entry) error {
		if err := e.validate(r.call.Arguments); err != nil {
			return invalidArguments(e, err)
		}
		a := approval{s: s, call: &r.call}
		x = a.explain(ctx, v, server, e)
		x.Target, x.Arguments = r.info.Target, slices.Clone(r.call.Arguments)
		return nil
	}
	if err == nil && r.call.Server == "" {
		err = weigh(nil, s.catalog.snapshot().view, r.entry)
	} else if err == nil {
		err = withLease(ctx, s, r.call.Server, func(l lease) error {
			v, e, err := r.liveEntry(l)
			if err != nil {
				return err
			}
			return weigh(l.binding.server, v, e)
		})
	}
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		x.Decision, x.Why, x.Ruling = DecisionDeny, denied.Error(), denied.Ruling
	} else if err != nil {
		return nil, cmp.Or(stopReason(ctx), err)
	}
	return x, nil
}
