package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/metakey"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// ErrNoOutput reports that [FetchOutput] found no single stored result for an id.
var ErrNoOutput = errors.New("history: no stored output for that id")

// An ItemStatus is the state of a call. More may be added.
type ItemStatus string

// The states of an Item.
const (
	ItemInProgress ItemStatus = "inProgress"
	ItemCompleted  ItemStatus = "completed"
	ItemFailed     ItemStatus = "failed"
)

// An Item is a tool call in a stored conversation.
type Item struct {
	// ID identifies the call. Output is deferred only if it is set and unique.
	ID string `json:"id"`
	// TurnID is the call's turn. Empty means unknown.
	TurnID string `json:"turnId,omitempty"`
	// Server and Tool are the host's name for the server and the server's for the tool.
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// ConnectorID is the app behind a gateway's tool. Empty means none.
	ConnectorID string `json:"connectorId,omitempty"`
	// WidgetURI is the tool's widget. Empty means none.
	WidgetURI string `json:"widgetUri,omitempty"`
	// Status is the call's state. Empty counts as not completed.
	Status ItemStatus `json:"status"`
	// Arguments are the call's arguments. Nil means none.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Result is the tool's result, or a [Preview] of it. It is nil if there is
	// none, or it is deferred.
	Result json.RawMessage `json:"result,omitempty"`
	// Error says why the call failed. Empty means that it did not.
	Error string `json:"error,omitempty"`
	// OutputDeferred says that Result was left out, and can be fetched by ID.
	OutputDeferred bool `json:"outputDeferred,omitempty"`
}

// DeferOptions limit deferral. A nil *DeferOptions means the defaults.
type DeferOptions struct {
	// ExemptServers names the servers whose output is always listed. Nil means none.
	ExemptServers []string
}

// DeferOutput returns a listing of the stored items, in which each result that a
// display does not need at once is left out and marked OutputDeferred. The stored
// items are not changed.
//
// Only a successful, completed call qualifies, whose content is all non-empty,
// unannotated text that does not start like JSON or a code fence, and which has
// no structured content, widget or exempt server. A [Preview] qualifies only if
// the whole result would have.
func DeferOutput(stored []Item, opts *DeferOptions) []Item {
	if opts == nil {
		opts = &DeferOptions{}
	}
	uses := make(map[string]int, len(stored))
	for _, item := range stored {
		uses[item.ID]++
	}
	listing := slices.Clone(stored)
	for i, item := range listing {
		if item.ID != "" && uses[item.ID] == 1 && !slices.Contains(opts.ExemptServers, item.Server) && item.deferrable() {
			listing[i].Result, listing[i].OutputDeferred = nil, true
		}
	}
	return listing
}

// FetchOutput returns the result of the stored item with the given id.
func FetchOutput(stored []Item, id string) (json.RawMessage, error) {
	match := func(item Item) bool { return item.ID == id }
	i := slices.IndexFunc(stored, match)
	if id == "" || i < 0 || absent(stored[i].Result) || slices.ContainsFunc(stored[i+1:], match) {
		return nil, ErrNoOutput
	}
	return bytes.Clone(stored[i].Result), nil
}

func (item Item) deferrable() bool {
	if item.Status != ItemCompleted || item.Error != "" || item.WidgetURI != "" {
		return false
	}
	result := validJSON(item.Result)
	return !failed(result) && isPlainResult(result)
}

func isPlainResult(result json.RawMessage) bool {
	meta := rawjson.Get(result, "_meta")
	if !absent(rawjson.Get(result, "structuredContent")) || namesWidget(meta) || rawjson.BoolAt(meta, metakey.Inline) {
		return false
	}
	plain := false
	for block := range blocks(result) {
		if plain = isPlainText(block); !plain {
			break
		}
	}
	return plain
}

func namesWidget(meta json.RawMessage) bool {
	return !absent(rawjson.Get(meta, "ui", "resourceUri")) || !absent(rawjson.Get(meta, "ui/resourceUri")) || !absent(rawjson.Get(meta, "openai/outputTemplate"))
}

func isPlainText(block json.RawMessage) bool {
	if jsonString(rawjson.Get(block, "type")) != "text" || !absent(rawjson.Get(block, "annotations")) || !absent(rawjson.Get(block, "_meta")) {
		return false
	}
	text := strings.TrimSpace(strings.TrimPrefix(jsonString(rawjson.Get(block, "text")), "\ufeff"))
	return text != "" && !slices.ContainsFunc([]string{"{", "[", "```", "~~~"}, func(start string) bool { return strings.HasPrefix(text, start) })
}
