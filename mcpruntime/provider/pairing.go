package provider

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

var errNoResult = errors.New("the turn was interrupted, and this call's result was lost; it may or may not have run, so check before trying again")

var errPending = errors.New("this call was paused, and its result has not arrived; it may or may not have run, so check before trying again")

// pendingResult returns what keeps the place of a paused call's result, or nil if
// the call has an id. Without one, only its place says which call a result answers.
func pendingResult(paused *mcpruntime.Result) *mcpruntime.Result {
	if !strings.HasPrefix(paused.CallID, localID) {
		return nil
	}
	return &mcpruntime.Result{CallID: paused.CallID, Name: paused.Name, Err: errPending}
}

// fillPending moves the results that came later into the places that were kept for them.
func fillPending(messages []*node) {
	var pending []*node
	for _, m := range messages {
		if m.byModel() {
			pending = nil
		}
		m.children = slices.DeleteFunc(m.children, func(late *node) bool {
			at := slices.IndexFunc(pending, func(p *node) bool { return late.kind == kindResult && late.id == "" && late.name == p.name })
			if at >= 0 {
				*pending[at] = *late
				pending = slices.Delete(pending, at, at+1)
			}
			return at >= 0
		})
		for _, result := range m.all(kindResult) {
			if result.id == "" && strings.Contains(result.text, errPending.Error()) {
				pending = append(pending, result)
			}
		}
	}
}

// callIDs counts the calls that came with each id.
type callIDs map[string]int

// distinguish gives a call a new id if an earlier one has its own, and reports
// whether it did. The same transcript always gets the same ids, so that a prompt
// cache survives in a host that repairs it anew for each request.
func (used callIDs) distinguish(call *node) (renamed bool) {
	if call.idPath == nil {
		return false
	}
	for used[call.id]++; used[call.id] > 1; used[call.id]++ {
		call.setID(fmt.Sprintf("call_%.12x", sha256.Sum256(fmt.Append(nil, call.id, "/", used[call.id]))))
		renamed = true
	}
	return renamed
}

// pairCalls gives each call an id of its own and exactly one result, directly
// after the model's turn.
func pairCalls(w wire, catalog *mcpruntime.Catalog, nodes []*node) []*node {
	var paired []*node
	used := callIDs{}
	for len(nodes) > 0 {
		var turn, calls []*node
		for len(nodes) > 0 && nodes[0].byModel() {
			n := nodes[0]
			turn, calls, nodes = append(turn, n), append(calls, n.all(kindCall)...), nodes[1:]
			if !w.layout().nested && slices.ContainsFunc(n.children, is(kindCall)) {
				break // Nothing may come between this message and its results.
			}
		}
		if w.layout().nested && calls != nil {
			for _, later := range turn[1:] {
				turn[0].children = append(turn[0].children, later.children...)
			}
			turn = turn[:1]
		}
		end := slices.IndexFunc(nodes, (*node).byModel)
		if end < 0 {
			end = len(nodes)
		}
		paired = append(append(paired, turn...), answer(w, catalog, used, calls, nodes[:end])...)
		nodes = nodes[end:]
	}
	return paired
}

// answer returns the user's turn with the results of calls at its start.
func answer(w wire, catalog *mcpruntime.Catalog, used callIDs, calls, turn []*node) []*node {
	var given []*node
	for _, n := range turn {
		given = append(given, n.all(kindResult)...)
	}
	results := make([]*node, len(calls))
	for i, call := range calls {
		if at := slices.IndexFunc(given, call.answeredBy); at >= 0 {
			results[i] = given[at]
			given = slices.Delete(given, at, at+1)
		} else {
			results[i] = lostResult(w, catalog, call)
		}
		if used.distinguish(call) {
			results[i].setID(call.id)
		}
	}
	if len(given) == 0 && beginsWith(w.layout(), turn, results) {
		return turn
	}

	var rest []*node
	for _, n := range turn {
		switch {
		case slices.Contains(given, n):
			rest = append(rest, newMessage(w, kindUser, strayText(n)))
		case n.kind != kindResult:
			n.children = slices.DeleteFunc(n.children, func(c *node) bool { return slices.Contains(results, c) })
			for _, stray := range n.all(kindResult) {
				n.replace(stray, append([]*node{newBlock(w, part{text: strayText(stray)})}, stray.all(kindMedia)...)...)
			}
			if len(n.children) > 0 || n.text != "" {
				rest = append(rest, n)
			}
		}
	}
	if w.layout().nested && len(results) > 0 {
		message := newMessage(w, kindUser, "")
		message.children = results
		results = []*node{message}
	}
	return append(results, rest...)
}

// answeredBy matches by name where the API allows calls without ids.
func (n *node) answeredBy(result *node) bool {
	if result.id == "" {
		return result.name == n.name
	}
	return result.id == n.id && result.search == n.search
}

// beginsWith reports whether results, in any order, are the first things in a turn.
func beginsWith(rules layout, turn, results []*node) bool {
	if len(results) == 0 {
		return true
	}
	if rules.nested && len(turn) > 0 {
		if turn = turn[0].children; rules.resultsAlone && len(turn) > len(results) {
			return false
		}
	}
	return len(turn) >= len(results) && !slices.ContainsFunc(results, func(r *node) bool { return !slices.Contains(turn[:len(results)], r) })
}

func lostResult(w wire, catalog *mcpruntime.Catalog, call *node) *node {
	if _, ok := w.(responsesWire); ok { // The call's form decides the result's, whatever the settings are now.
		w = responsesWire{native: call.search}
	}
	lost := outcome{&mcpruntime.Result{CallID: call.id, Name: call.name, Err: errNoResult}, []part{{text: errNoResult.Error()}}}
	return w.parse(w.results(catalog, []outcome{lost})[0]).all(kindResult)[0]
}

func strayText(result *node) string {
	return "[From a tool, not the user: the result of an earlier call.]\n" + result.allText()
}
