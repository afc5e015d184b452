package provider

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// layout is what an API demands of a transcript, beyond an answer to each call.
type layout struct {
	// nested says that calls and results are blocks inside messages, and that the
	// user speaks first. Otherwise each result is an element of its own.
	nested bool
	// resultsAlone says that a message with results may hold nothing else.
	resultsAlone bool
	// needsTools says that a request without tools may hold no calls.
	needsTools bool
	// textErrors says that a failed result may hold only text.
	textErrors bool
	// references says that a result may refer to the request's tools.
	references bool
	// finish, if set, applies the API's other rules.
	finish func([]*node) []*node
}

// Repair returns a whole transcript, perhaps a stored one, as the provider takes
// it in a request whose tools are [Dialect.Tools] of this catalog. It answers
// open calls, replaces a call's id if an earlier call has it, turns results without
// a call and references to missing tools into text, moves and scales media, drops
// the oldest media once a request can hold no more, and removes what is empty.
//
// A message that needs nothing keeps its bytes, so the provider's prompt cache
// survives up to the first change. Keep what Repair returns. It never changes its
// input, and fails only for a message that is not of this API.
func (d *Dialect) Repair(catalog *mcpruntime.Catalog, messages []json.RawMessage) ([]json.RawMessage, error) {
	return d.repair(catalog, d.Tools(catalog), messages)
}

func (d *Dialect) repair(catalog *mcpruntime.Catalog, tools, messages []json.RawMessage) ([]json.RawMessage, error) {
	nodes, err := d.parse(messages)
	if err != nil {
		return nil, err
	}
	w, rules := d.wire, d.wire.layout()
	fillPending(nodes)
	nodes = tidy(w, nodes)
	if rules.needsTools && len(tools) == 0 {
		callsToText(w, nodes)
	}
	nodes = pairCalls(w, catalog, nodes)
	mendResults(w, nodes, tools)
	d.fitAttachments(nodes)
	if rules.nested && len(nodes) > 0 && nodes[0].kind == kindModel {
		nodes = slices.Insert(nodes, 0, newMessage(w, kindUser, beginning))
	}
	if rules.finish != nil {
		nodes = rules.finish(nodes)
	}
	return encodeNodes(nodes), nil
}

func (d *Dialect) parse(messages []json.RawMessage) ([]*node, error) {
	nodes := make([]*node, len(messages))
	for i, message := range messages {
		if err := rawjson.Check(message, 0); err != nil {
			return nil, fmt.Errorf("message %d of the transcript is not JSON: %w", i+1, err)
		}
		if nodes[i] = d.wire.parse(message); nodes[i] == nil || !rawjson.IsObject(message) {
			return nil, fmt.Errorf("message %d of the transcript is not in the form of the %s API; a transcript cannot move between APIs", i+1, d.info.Name)
		}
	}
	return nodes, nil
}

// tidy removes what the APIs refuse as empty or unfinished: blank text, reasoning
// that led to nothing, and messages with no content.
func tidy(w wire, nodes []*node) []*node {
	var kept []*node
	for _, n := range slices.Backward(nodes) {
		for _, result := range n.all(kindResult) {
			if blank := slices.ContainsFunc(result.children, isBlank); blank && w.layout().nested {
				if result.children = slices.DeleteFunc(result.children, isBlank); len(result.children) == 0 {
					result.children = []*node{newBlock(w, part{text: "(no output)"})}
				}
			}
		}
		switch n.kind {
		case kindThought:
			if len(kept) == 0 || !kept[len(kept)-1].byModel() {
				continue
			}
		case kindUser, kindModel:
			n.children = slices.DeleteFunc(n.children, isBlank)
			for last := len(n.children) - 1; last >= 0 && n.children[last].kind == kindThought; last-- {
				n.children = n.children[:last]
			}
			if len(n.children) == 0 && n.text == "" {
				continue
			}
		}
		kept = append(kept, n)
	}
	slices.Reverse(kept)
	return kept
}

func isBlank(n *node) bool { return n.kind == kindText && !n.signed && strings.TrimSpace(n.text) == "" }

// callsToText leaves no call in a transcript, so that pairCalls leaves no result.
func callsToText(w wire, messages []*node) {
	for _, m := range messages {
		for _, call := range m.all(kindCall) {
			m.replace(call, newBlock(w, part{text: fmt.Sprintf("[Called the tool %s with %s.]", call.name, call.arguments)}))
		}
	}
}

// mendResults takes out of each result what it may not hold: a reference to a
// tool that is not declared, and the media of a failure.
func mendResults(w wire, messages []*node, tools []json.RawMessage) {
	rules, declared := w.layout(), map[string]bool{}
	for _, tool := range tools {
		declared[rawjson.StringAt(tool, "name")] = rules.references
	}
	for _, m := range messages {
		for _, result := range m.all(kindResult) {
			mendReferences(w, result, declared)
			if media := result.all(kindMedia); rules.textErrors && result.failed && len(media) > 0 {
				result.children = append(slices.DeleteFunc(result.children, is(kindMedia)), newBlock(w, part{text: attachmentsFollow}))
				m.children = append(append(m.children, newBlock(w, part{text: attachedTo(result.id)})), media...)
			}
		}
	}
}

// mendReferences does not mix references and text, which the API refuses.
func mendReferences(w wire, result *node, declared map[string]bool) {
	var missing []string
	result.children = slices.DeleteFunc(result.children, func(n *node) bool {
		gone := n.kind == kindReference && !declared[n.name]
		if gone {
			missing = append(missing, n.name)
		}
		return gone
	})
	if missing != nil && len(result.children) == 0 {
		result.children = []*node{newBlock(w, part{text: "[The search found these tools, which may be gone now: " + strings.Join(missing, ", ") + ".]"})}
	}
}
