package provider

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Reply is what a model answered to one request.
type Reply struct {
	// Messages is the model's own message, to append to the conversation before
	// the results. What the API would refuse in it, such as half a call's
	// arguments or a repeated id, is mended. It is empty if the model said nothing.
	Messages []json.RawMessage
	// Calls are the calls to run. None means that the model has finished.
	Calls []*mcpruntime.Call
	// Text is what the model said, without its reasoning. It may be empty.
	Text string
	// Incomplete is the provider's reason if the reply did not end normally, such
	// as "max_tokens", and else empty. Each of its calls has that as its own Incomplete.
	Incomplete string

	paused bool // the provider wants the same conversation again, to go on with it
}

// ReplyError is a reply that has no calls and is no answer either: it failed, was
// refused or filtered, or was cut off before its first word. Keep nothing of it
// in the conversation. A [Loop] also returns one when it gives up on replies whose
// calls are cut off again and again.
type ReplyError struct {
	// Reason is the provider's own word, such as "refusal", "failed" or
	// "MALFORMED_FUNCTION_CALL".
	Reason string
	// Message is the provider's explanation. It may be empty.
	Message string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

func (e *ReplyError) Error() string {
	return fmt.Sprintf("the model gave no answer (%s)%s", termtext.Line(e.Reason), when(e.Message != "", ": "+termtext.Line(termtext.Clip(e.Message, 1<<10))))
}

// Read reads the body of the provider's reply to a request that offered this
// catalog. Accumulate a stream first. Of several candidates it reads the first.
//
// The calls of a reply that was cut off or refused are returned, since each needs
// a result, but marked so that a Session refuses to run them. The error is a
// [*ReplyError] for a failed reply with no calls, and for the body of an API's error.
func (d *Dialect) Read(catalog *mcpruntime.Catalog, body []byte) (*Reply, error) {
	return d.read(catalog, body, true)
}

// read leaves a repeated id as it is, unless the caller takes the Reply's Messages.
func (d *Dialect) read(catalog *mcpruntime.Catalog, body []byte, takesMessages bool) (*Reply, error) {
	if err := rawjson.Check(body, 0); err != nil {
		return nil, fmt.Errorf("reading the %s reply: %w", d.info.Name, err)
	}
	messages, end, ok := d.wire.reply(bytes.Clone(body))
	if refusal := apiError(body); !ok && refusal != nil {
		return nil, refusal
	}
	nodes, err := d.parse(messages)
	if !ok || err != nil {
		return nil, errors.New("the JSON is not the body of a successful " + d.info.Name + " reply; pass the whole body, from the API that the Dialect is for")
	}
	nodes = tidy(d.wire, nodes)
	if takesMessages {
		used := callIDs{}
		for _, n := range nodes {
			for _, call := range n.all(kindCall) {
				used.distinguish(call)
			}
		}
	}
	reply := &Reply{Messages: encodeNodes(nodes), Incomplete: when(end.abnormal(), end.reason), paused: end.kind == paused}
	for _, n := range nodes {
		if n.kind == kindModel {
			reply.Text += n.allText()
		}
		for _, c := range slices.DeleteFunc(n.all(kindCall), func(c *node) bool { return c.foreign }) {
			reply.Calls = append(reply.Calls, &mcpruntime.Call{
				ID: cmp.Or(c.id, localID+rand.Text()), Name: catalogName(catalog, c.namespace, c.name), Arguments: bytes.Clone(c.arguments),
				Incomplete: cmp.Or(reply.Incomplete, when(c.unfinished, "incomplete")),
			})
		}
	}
	if reply.Calls == nil && (end.kind == failed || end.kind == cutOff && strings.TrimSpace(reply.Text) == "") {
		return nil, &ReplyError{Reason: end.reason, Message: end.message}
	}
	return reply, nil
}

// apiError reads the body of a request that an API turned down, or returns nil.
func apiError(body json.RawMessage) *ReplyError {
	if inner := rawjson.Get(body, "error"); rawjson.IsObject(inner) { // Converse has no such wrapper.
		body = inner
	}
	message := rawjson.StringAt(body, "message")
	if message == "" {
		return nil
	}
	reason := cmp.Or(rawjson.StringAt(body, "code"), rawjson.StringAt(body, "status"), rawjson.StringAt(body, "type"), "error")
	return &ReplyError{Reason: reason, Message: message}
}

// Calls returns the Calls of [Dialect.Read], for a host that takes the model's
// message from its SDK. Two calls that the model gave one id keep it.
func (d *Dialect) Calls(catalog *mcpruntime.Catalog, reply []byte) ([]*mcpruntime.Call, error) {
	read, err := d.read(catalog, reply, false)
	if err != nil {
		return nil, err
	}
	return read.Calls, nil
}

// ending is why a reply stopped.
type ending struct {
	kind            endKind
	reason, message string
}

type endKind int

const (
	cutOff endKind = iota // also for a reason that is not known, so that its calls never run
	finished
	paused
	failed
)

// endedEarly is the reason of a stream that stopped before it gave one.
const endedEarly = "the stream ended early"

func (e ending) abnormal() bool { return e.kind == cutOff || e.kind == failed }

// endingAt reads the reason at a key. A stream begins with a null or empty one.
// Without the key, as in a reply that a host put together, it has finished.
func endingAt(obj json.RawMessage, key string, kinds map[string]endKind) ending {
	for name, value := range rawjson.Members(obj) {
		if name == key {
			reason, _ := rawjson.String(value)
			return ending{kind: kinds[reason], reason: cmp.Or(reason, endedEarly)}
		}
	}
	return ending{kind: finished}
}
