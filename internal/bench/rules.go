package main

import (
	"context"
	"fmt"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// thousandRules has no rule that names a server or a tool, so every one is about
// the call. Most test one of its two arguments, and the last matches.
func thousandRules(onCity func(i int) rules.Condition) []rules.Rule {
	list := make([]rules.Rule, 1000)
	for i := range list {
		r := &list[i]
		r.Decision = []mcpruntime.Decision{rules.Deny, rules.Ask, rules.Allow}[i%3]
		switch i % 10 {
		case 0, 1, 2, 3:
			r.Arguments = []rules.Condition{onCity(i)}
		case 4, 5:
			r.Arguments = []rules.Condition{rules.Equals("days", fmt.Append(nil, 100+i))}
		case 6:
			r.Arguments = []rules.Condition{rules.Host("url", fmt.Sprintf("*.site%d.example", i))}
		case 7:
			r.Arguments = []rules.Condition{rules.Under("path", fmt.Sprint("folder", i))}
		case 8:
			r.Arguments = []rules.Condition{rules.Glob(fmt.Sprint("option", i, ".file"), "**/*.key")}
		default:
			r.After = []string{fmt.Sprint("server", i)}
		}
	}
	list[len(list)-1] = rules.Rule{Decision: rules.Allow, Arguments: []rules.Condition{rules.Regex("city", "[A-Z][a-z]+")}}
	return list
}

// manyRules compares a small stdio call under 1,000 rules with one under none. The
// last case has no target: there the argument is taken for a path, and the system
// is asked about each name in it.
func manyRules(ctx context.Context, r *report) error {
	asText := func(i int) rules.Condition { return rules.Regex("city", fmt.Sprintf("Town %d .*", i)) }
	spread := thousandRules(asText)
	for i := range len(spread) - 10 {
		spread[i].Tool = fmt.Sprint("tool", i/10)
	}
	for _, c := range []struct {
		name   string
		rules  []rules.Rule
		target float64
	}{
		{"1,000 rules, ten for each tool", spread, 1.1},
		{"1,000 rules, all about the call", thousandRules(asText), 1.1},
		{"1,000 rules, on a path", thousandRules(func(i int) rules.Condition { return rules.Under("city", fmt.Sprint("folder", i)) }), 0},
	} {
		ratio, err := ruleCost(ctx, c.name, c.rules)
		if err != nil {
			return err
		}
		r.expect(c.target == 0 || ratio <= c.target, "%s: a small call costs %.2fx, target %.1fx", c.name, ratio, c.target)
	}
	return nil
}

func ruleCost(ctx context.Context, name string, list []rules.Rule) (ratio float64, err error) {
	set, err := rules.New(list...)
	if err != nil {
		return 0, err
	}
	e, err := newEndpoint("stdio", 0)
	if err != nil {
		return 0, err
	}
	defer e.stop()
	client, err := dialMcpmoor(ctx, e)
	if err != nil {
		return 0, err
	}
	defer client.close()

	// One Session takes both turns, since two servers' processes can differ by more than the rules do.
	call, guards := calling("forecast", smallArguments, smallText), [2][]mcpruntime.Guard{nil, {set}}
	var times [2][]time.Duration
	for round := range 4*rounds + 2 { // The first warms up.
		for turn := range guards {
			i := (turn + round) % len(guards)
			err := client.session.SetGuards(guards[i])
			if err == nil {
				err = call(ctx, client) // It builds the catalog and the index.
			}
			if err != nil {
				return 0, err
			}
			took, err := timeOp(1, func() error { return call(ctx, client) })
			if err != nil {
				return 0, err
			}
			times[i] = append(times[i], took)
		}
	}
	ratio = medianRatio(times[1][1:], times[0][1:])
	fmt.Printf("%s: a small call takes %v, and %v with none: %.2fx\n", name, rounded(median(times[1])), rounded(median(times[0])), ratio)
	return ratio, nil
}
