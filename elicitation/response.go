package elicitation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/validate"
)

// Action is the gist of an answer. The empty Action abstains.
type Action string

// The actions.
const (
	Accept  Action = "accept"
	Decline Action = "decline" // an explicit no
	Cancel  Action = "cancel"  // dismissed without a choice
)

func (a Action) answers() bool { return a == Accept || a == Decline || a == Cancel }

// Remember says how long an acceptance lasts. The empty value means once.
type Remember string

// The choices that a question may offer.
const (
	RememberScript  Remember = "script" // for the rest of the script that made the call
	RememberSession Remember = "session"
	RememberAlways  Remember = "always"
)

// A Response answers a question. The zero Response abstains.
type Response struct {
	// Action accepts, declines or cancels. Empty abstains.
	Action Action
	// Content is the JSON object that fills in an accepted form. Nil leaves every field to its default.
	Content json.RawMessage
	// Remember is ignored unless the answer accepts and the question offered that choice.
	Remember Remember
	// Extent narrows what is remembered to one of the question's Extents. Empty means the whole tool.
	Extent Extent
	// Reason explains a refusal, and may be empty. The model or the server may be told it.
	Reason string
	// Meta becomes the _meta of the reply to the server. Nil sends none.
	Meta map[string]json.RawMessage
}

// ErrInvalidAnswer matches the error for an answer that does not fit its question.
var ErrInvalidAnswer = errors.New("invalid answer")

// Validate returns r as it would be sent: a form's defaults filled in, its
// fields in order, and content or a Remember that does not apply removed.
// If r abstains or does not fit, the error matches [ErrInvalidAnswer] and says
// what to correct.
func (req *Request) Validate(r Response) (Response, error) {
	if !r.Action.answers() {
		return Response{}, fmt.Errorf("%w: the action must be accept, decline or cancel", ErrInvalidAnswer)
	}
	r = req.honoured(r)
	var err error
	switch {
	case r.Action != Accept || req.Kind == KindApproval || req.Kind == KindURL:
		r.Content = nil
	case req.Kind == KindVerification:
		r.Content, err = verificationContent(r.Content)
	case req.Kind == KindForm || req.Opaque:
		r.Content, err = req.formContent(r.Content)
	default:
		r.Content = emptyObject()
	}
	if err != nil {
		return Response{}, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return r, nil
}

func emptyObject() json.RawMessage { return json.RawMessage("{}") }

func checkContent(content json.RawMessage) error {
	if len(content) > maxContentBytes {
		return fmt.Errorf("the content is larger than %d bytes", maxContentBytes)
	}
	return rawjson.Check(content, maxDepth)
}

func checkObject(content json.RawMessage) error {
	if err := checkContent(content); err != nil {
		return err
	}
	if !rawjson.IsObject(content) {
		return errors.New("the content must be a JSON object")
	}
	if key, ok := rawjson.DuplicateKey(content); ok {
		return fmt.Errorf("%.80q is given twice", key)
	}
	return nil
}

func verificationContent(content json.RawMessage) (json.RawMessage, error) {
	wrong := errors.New("a verification holds exactly a credentialId and a signature, both strings")
	if checkObject(content) != nil {
		return nil, wrong
	}
	members := 0
	for key, value := range rawjson.Members(content) {
		if members++; key != "credentialId" && key != "signature" || text(value) == "" {
			return nil, wrong
		}
	}
	if members != 2 {
		return nil, wrong
	}
	return bytes.Clone(content), nil
}

func (req *Request) formContent(content json.RawMessage) (json.RawMessage, error) {
	if rawjson.IsNull(content) {
		content = emptyObject()
	}
	if req.Opaque {
		return bytes.Clone(content), checkContent(content)
	}
	if err := checkObject(content); err != nil {
		return nil, err
	}
	given := maps.Collect(rawjson.Members(content))
	var problems []string
	var out objectWriter
	for _, f := range req.Fields {
		value := given[f.Name]
		delete(given, f.Name)
		if len(value) == 0 || rawjson.IsNull(value) && !f.Nullable {
			value = f.Default
		}
		if err := f.Validate(value); err != nil {
			problems = append(problems, fmt.Sprintf("%.80s: %v", f.Name, err))
		}
		out.add(f.Name, value)
	}
	// A server gets only what it asked for.
	extra := rawjson.Get(req.Schema, "additionalProperties")
	open := string(extra) == "true" || rawjson.IsObject(extra) || len(req.Fields) == 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if open {
			out.add(name, given[name])
		} else {
			problems = append(problems, fmt.Sprintf("%.80q is not a field of this form", name))
		}
	}
	if len(problems) > 0 {
		return nil, errors.New(strings.Join(problems[:min(len(problems), maxProblems)], "; "))
	}
	content = out.close()
	return content, validate.Compile(req.Schema).Validate(content)
}

// MarshalResult returns the reply that a server gets for req, on one line. An
// accepted form or confirmation always has content, and nothing else but a
// verification does. An abstention declines, and so does content that is not
// JSON. Reason and Remember have no standard place on the wire: put them in Meta.
func (r Response) MarshalResult(req *Request) json.RawMessage {
	var content json.RawMessage
	if r.Action == Accept && (req == nil || req.Kind != KindURL) {
		if content = compact(r.Content); rawjson.IsNull(r.Content) {
			content = emptyObject()
		} else if content == nil {
			r.Action = Decline
		}
	}
	if !r.Action.answers() {
		r.Action = Decline
	}
	var out, meta objectWriter
	out.add("action", rawjson.Quote(string(r.Action)))
	out.add("content", content)
	for _, key := range slices.Sorted(maps.Keys(r.Meta)) {
		meta.add(key, compact(r.Meta[key]))
	}
	if len(meta) > 0 {
		out.add("_meta", meta.close())
	}
	return out.close()
}

// compact returns nil for invalid JSON.
func compact(v json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	if json.Compact(&out, v) != nil {
		return nil
	}
	return out.Bytes()
}

// An objectWriter builds a JSON object in order.
type objectWriter []byte

// add leaves out a member whose value is empty.
func (w *objectWriter) add(key string, value []byte) {
	if len(value) > 0 {
		*w = append(append(rawjson.AppendQuote(append(*w, ','), key), ':'), value...)
	}
}

func (w *objectWriter) close() json.RawMessage {
	if len(*w) == 0 {
		return emptyObject()
	}
	(*w)[0] = '{'
	return append(json.RawMessage(*w), '}')
}
