package provider

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Results returns what to append to the conversation after the model's own
// message: input items for the Responses API, and messages for the others. Pass
// the results of all the calls in that message together, in their order, as
// [mcpruntime.Session.CallTools] returns them.
//
// A Result with an Err and no text is shown as that error. A nil one names no
// call, so it is skipped; [Dialect.Repair] answers the call that this leaves open.
func (d *Dialect) Results(catalog *mcpruntime.Catalog, results ...*mcpruntime.Result) []json.RawMessage {
	var outcomes []outcome
	var used load
	for _, res := range results {
		if res == nil {
			continue
		}
		o := outcome{res, d.parts(res.Content, &used)}
		if text, _ := o.split(); text == "" && res.Err != nil && strings.TrimSpace(res.Err.Error()) != "" {
			o.parts = append(o.parts, part{text: res.Err.Error()})
		}
		if len(o.parts) == 0 {
			o.parts = []part{{text: "(no output)"}}
		}
		outcomes = append(outcomes, o)
	}
	if outcomes == nil {
		return nil
	}
	return d.wire.results(catalog, outcomes)
}

// part is text, or media if it has data.
type part struct {
	text, mimeType string
	data           []byte
}

// parts returns content as the provider takes it. Used is the media that goes in
// the same request, and grows by what is added.
func (d *Dialect) parts(blocks []mcp.Content, used *load) []part {
	accepts := func(mimeType string, data []byte) bool {
		more := used.plus(loadOf(mimeType, len(data)))
		if !more.within(d.media.request) || !d.Accepts(mcpruntime.Media{MIMEType: mimeType, Data: data}) {
			return false
		}
		*used = more
		return true
	}
	var parts []part
	for _, block := range content.Shape(d.Fit(blocks), content.Options{Accepts: accepts}) {
		if t, ok := block.(*mcp.TextContent); ok && strings.TrimSpace(t.Text) != "" { // blank text is refused
			parts = append(parts, part{text: t.Text})
		} else if mimeType, data, ok := content.Media(block); ok {
			if embedded, ok := block.(*mcp.EmbeddedResource); ok {
				parts = append(parts, part{text: fmt.Sprintf("[Resource %.300s]", embedded.Resource.URI)})
			}
			parts = append(parts, part{mimeType: mimeType, data: data})
		}
	}
	return parts
}

// outcome is a result as at least one part, each of which the provider takes.
type outcome struct {
	*mcpruntime.Result
	parts []part
}

// flagged returns the outcome for an API that has no field for failure.
func (o outcome) flagged() outcome {
	if o.Err != nil {
		o.parts = append([]part{{text: "The call failed."}}, o.parts...)
	}
	return o
}

// attachmentsFollow ends a failed result whose media was moved out of it.
const attachmentsFollow = "[This result's attachments follow the results.]"

// attachedTo introduces media that had to leave its result.
func attachedTo(callID string) string {
	return "Attached by the tool, not the user, to call " + callID + ":"
}

// withTextError returns the outcome for an API whose failures hold only text,
// and the parts that must follow the results instead.
func (o outcome) withTextError() (outcome, []part) {
	text, media := o.split()
	if o.Err == nil || media == nil {
		return o, nil
	}
	o.parts = []part{{text: paragraphs(text, attachmentsFollow)}}
	return o, append([]part{{text: attachedTo(o.CallID)}}, media...)
}

// split returns all the text, and the media.
func (o outcome) split() (text string, media []part) {
	var texts []string
	for _, p := range o.parts {
		if p.data == nil {
			texts = append(texts, p.text)
		} else {
			media = append(media, p)
		}
	}
	return strings.Join(texts, "\n"), media
}
