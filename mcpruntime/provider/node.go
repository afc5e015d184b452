package provider

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// kind is what a node is, in terms that all the APIs share.
type kind int

const (
	kindOther     kind = iota // passed on as it is
	kindUser                  // a message that is not the model's
	kindModel                 // a message of the model's
	kindText                  // a block of text
	kindMedia                 // an image or a document
	kindThought               // reasoning, which cannot end the model's turn
	kindCall                  // a call of a tool
	kindResult                // the answer to one
	kindReference             // a tool that a search found
)

// role is the word for a message's side in every API but Gemini.
func role(from kind) string { return cmp.Or(when(from == kindModel, "assistant"), "user") }

func sideOf(role string) kind {
	if role == "assistant" || role == "model" {
		return kindModel
	}
	return kindUser
}

// A node is an element of a transcript, or a block inside one. It keeps its
// JSON, so that what needs no repair keeps its bytes and its unknown members.
type node struct {
	raw  json.RawMessage
	kind kind
	text string // its own, apart from its children's

	children []*node
	path     []string          // where the children are in raw
	original []json.RawMessage // the children as they were read
	notePath []string          // where text goes, if the children may only be media

	id, name, namespace string
	idPath              []string        // where id is in raw, if the API wants each call to have its own
	arguments           json.RawMessage // a call's, as the model gave them
	unfinished          bool            // a call that says that it is not whole
	foreign             bool            // a call of a tool that the host declared itself
	search              bool            // a call or result in the API's own form for tool search
	failed              bool            // a result that is marked as an error
	signed              bool            // text that carries a signature, and is needed even if blank
	mimeType, base64    string
}

func is(k kind) func(*node) bool { return func(n *node) bool { return n.kind == k } }

// newMessage returns a message that holds one text.
func newMessage(w wire, from kind, text string) *node {
	return w.parse(w.message(from, []part{{text: text}}).encode())
}

// newBlock returns a block for a user's message or a result.
func newBlock(w wire, p part) *node {
	n := &node{raw: w.block(p).encode(), kind: kindText, text: p.text}
	if p.data != nil {
		n.kind, n.mimeType, n.base64 = kindMedia, p.mimeType, base64.StdEncoding.EncodeToString(p.data)
	}
	return n
}

// holding reads blocks as the node's children. It returns nil if parse does.
func (n *node) holding(blocks []json.RawMessage, parse func(json.RawMessage) *node, path ...string) *node {
	n.path, n.original = path, blocks
	for _, block := range blocks {
		child := parse(block)
		if child == nil {
			return nil
		}
		n.children = append(n.children, child)
	}
	return n
}

func (n *node) holdingAt(parse func(json.RawMessage) *node, path ...string) *node {
	return n.holding(elementsAt(n.raw, path...), parse, path...)
}

// as makes the node a call or a result, with the id at a path.
func (n *node) as(k kind, idPath ...string) {
	n.kind, n.id, n.idPath = k, rawjson.StringAt(n.raw, idPath...), idPath
}

func (n *node) setID(id string) { n.id, n.raw = id, setAt(n.raw, rawjson.Quote(id), n.idPath...) }

// callPaths says where the members of a call are.
type callPaths struct {
	id, name, arguments []string
	quoted              bool // the arguments are JSON inside a string
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// asCall reads a call. A model can write one that its own API refuses in the
// next request, so the JSON gets an id, a legal name and an object of arguments.
func (n *node) asCall(at callPaths) *node {
	n.as(kindCall, at.id...)
	n.name = rawjson.StringAt(n.raw, at.name...)
	n.arguments = rawjson.Get(n.raw, at.arguments...)
	empty := json.RawMessage(`{}`)
	if at.quoted {
		n.arguments, empty = unquoted(n.arguments), rawjson.Quote(`{}`)
	}
	if !rawjson.IsObject(n.arguments) || at.quoted && !json.Valid(n.arguments) {
		n.raw = setAt(n.raw, empty, at.arguments...)
	}
	if n.id == "" {
		n.setID("call_" + rand.Text())
	}
	if n.name == "" || notInName.MatchString(n.name) {
		legal := cmp.Or(notInName.ReplaceAllString(n.name, "_"), "_")
		n.raw = setAt(n.raw, rawjson.Quote(legal[:min(len(legal), 64)]), at.name...)
	}
	return n
}

// unquoted reads OpenAI's arguments, which are mostly JSON inside a string.
func unquoted(arguments json.RawMessage) json.RawMessage {
	if inner, ok := rawjson.String(arguments); ok {
		return json.RawMessage(inner)
	}
	return arguments
}

// asDataURL reads media, unless it is given by its address.
func (n *node) asDataURL(url string) *node {
	if rest, ok := strings.CutPrefix(url, "data:"); ok {
		n.kind = kindMedia
		n.mimeType, n.base64, _ = strings.Cut(rest, ";base64,")
	}
	return n
}

// replace puts blocks in the place of a child.
func (n *node) replace(child *node, blocks ...*node) {
	if n.notePath != nil {
		for _, b := range blocks {
			if b.kind == kindText {
				n.raw = setAt(n.raw, rawjson.Quote(paragraphs(rawjson.StringAt(n.raw, n.notePath...), b.text)), n.notePath...)
			}
		}
		blocks = slices.DeleteFunc(blocks, is(kindText))
	}
	i := slices.Index(n.children, child)
	n.children = slices.Concat(n.children[:i], blocks, n.children[i+1:])
}

// all returns the node and its children, where they are of a kind.
func (n *node) all(k kind) []*node {
	return slices.DeleteFunc(append([]*node{n}, n.children...), func(c *node) bool { return c.kind != k })
}

// allText joins the node's text and its children's.
func (n *node) allText() string {
	var b strings.Builder
	b.WriteString(n.text)
	for _, child := range n.children {
		b.WriteString(child.text)
	}
	return b.String()
}

func (n *node) encode() json.RawMessage {
	children := encodeNodes(n.children)
	switch {
	case slices.EqualFunc(children, n.original, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }):
		return n.raw
	case children == nil:
		return setAt(n.raw, nil, n.path...)
	}
	return setAt(n.raw, array(children), n.path...)
}

func encodeNodes(nodes []*node) []json.RawMessage {
	var encoded []json.RawMessage
	for _, n := range nodes {
		encoded = append(encoded, n.encode())
	}
	return encoded
}

// byModel reports whether an element of a transcript is a part of the model's turn.
func (n *node) byModel() bool { return n.kind != kindUser && n.kind != kindResult }
