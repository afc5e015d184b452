package proxy

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// maxArgumentBytes bounds how much of one argument an approval shows.
const maxArgumentBytes = 16 << 10

// readAnswer reads the client's answer to the form of elicitParams.
func readAnswer(req *elicitation.Request, answer json.RawMessage) elicitation.Response {
	response := elicitation.Response{Action: cmp.Or(elicitation.Action(rawjson.StringAt(answer, "action")), elicitation.Cancel)}
	if req.Kind != elicitation.KindApproval {
		response.Content = rawjson.Get(answer, "content")
		return response
	}
	for _, c := range rememberChoices(req) {
		if c.value == rawjson.StringAt(answer, "content", "remember") {
			response.Remember, response.Extent = c.remember, c.extent
			break
		}
	}
	return response
}

// elicitParams words one of the Session's own questions for the client. It returns nil
// if the protocol has no form for it.
func elicitParams(req *elicitation.Request) json.RawMessage {
	message, schema := req.Message, req.Schema
	switch {
	case req.Kind == elicitation.KindURL:
		return object(text("mode", "url"), text("message", message), text("url", req.URL), text("elicitationId", rand.Text()))
	case req.Kind == elicitation.KindApproval:
		message, schema = approvalMessage(req), approvalSchema(rememberChoices(req))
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
