package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// maxArgumentBytes bounds how much of one argument an approval shows.
const maxArgumentBytes = 16 << 10

// prompt takes the Session's own questions to the client. It abstains if the client
// cannot be asked.
func (c *conversation) prompt(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	k, choices := callFrom(ctx), rememberChoices(req)
	q := &question{key: string(req.Kind), method: methodElicit, params: elicitParams(req, choices)}
	if k == nil || q.params == nil || !declares(c.capabilities, c.peer == nil, q.method, q.params) {
		return elicitation.Response{}, nil
	}
	answer, err := c.ask(ctx, []*call{k}, q)
	if err != nil {
		return elicitation.Response{}, err
	}
	response := elicitation.Response{Action: elicitation.Action(rawjson.StringAt(answer, "action"))}
	if response.Action == "" {
		response.Action = elicitation.Cancel
	}
	if req.Kind != elicitation.KindApproval {
		response.Content = rawjson.Get(answer, "content")
	} else if i := slices.IndexFunc(choices, func(c choice) bool { return c.value == rawjson.StringAt(answer, "content", "remember") }); i >= 0 {
		response.Remember, response.Extent = choices[i].remember, choices[i].extent
	}
	return response, nil
}

// elicitParams returns nil for a question that the protocol has no form for.
func elicitParams(req *elicitation.Request, choices []choice) json.RawMessage {
	message, schema := req.Message, req.Schema
	switch {
	case req.Kind == elicitation.KindURL:
		return object(text("mode", "url"), text("message", message), text("url", req.URL), text("elicitationId", rand.Text()))
	case req.Kind == elicitation.KindApproval:
		message, schema = approvalMessage(req), approvalSchema(choices)
	case req.Kind == elicitation.KindConfirm:
		schema = approvalSchema(nil)
	case schema == nil:
		return nil
	}
	return object(text("message", message), member{"requestedSchema", schema})
}

// approvalMessage shows each argument on a line of its own, so that none can pass for another.
func approvalMessage(req *elicitation.Request) string {
	lines := []string{termtext.Line(req.Message)}
	for _, argument := range req.Approval.Arguments {
		value := termtext.Clip(string(argument.Value), maxArgumentBytes)
		if len(argument.Value) > maxArgumentBytes {
			value += fmt.Sprintf(" (cut short: it has %d bytes)", len(argument.Value))
		}
		lines = append(lines, termtext.Line(argument.Name+": "+value))
	}
	for _, file := range req.Approval.Files {
		lines = append(lines, termtext.Line("Uploads the file "+file.Path))
	}
	return strings.Join(lines, "\n")
}

// choice is one way to have an approval remembered.
type choice struct {
	value, title string
	remember     elicitation.Remember
	extent       elicitation.Extent
}

func rememberChoices(req *elicitation.Request) (choices []choice) {
	add := func(lasting []elicitation.Remember, extent elicitation.Extent, label string) {
		for _, remember := range lasting {
			title := "For this " + string(remember)
			if remember == elicitation.RememberAlways {
				title = "Always"
			}
			value := strings.TrimSpace(string(remember) + " " + string(extent))
			choices = append(choices, choice{value, strings.TrimSpace(title + " " + termtext.Line(label)), remember, extent})
		}
	}
	add(req.Remember, "", "")
	for _, offer := range req.Extents {
		add(offer.Remember, offer.Extent, offer.Label)
	}
	return choices
}

// approvalSchema has no required field, so that a bare acceptance allows the call
// once. It uses enumNames, which clients of every version read.
func approvalSchema(choices []choice) json.RawMessage {
	properties := emptyObject
	if len(choices) > 0 {
		values, titles := []json.RawMessage{rawjson.Quote("once")}, []json.RawMessage{rawjson.Quote("Once")}
		for _, c := range choices {
			values, titles = append(values, rawjson.Quote(c.value)), append(titles, rawjson.Quote(c.title))
		}
		properties = object(member{"remember", object(text("type", "string"), text("title", "Allow"),
			member{"enum", array(values)}, member{"enumNames", array(titles)}, text("default", "once"))})
	}
	return object(text("type", "object"), member{"properties", properties})
}
