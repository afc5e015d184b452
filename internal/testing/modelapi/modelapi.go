// Package modelapi stands in for the APIs of model providers in tests. It refuses
// a whole request where the provider would, and writes replies in its form.
//
// It shares no code with package provider. Its rules come from the providers'
// documentation and SDKs, and from the errors that their users have reported.
// It does not judge tools' schemas.
package modelapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	_ "image/gif"  // for image.Decode
	_ "image/jpeg" // for image.Decode
	_ "image/png"  // for image.Decode
	"regexp"
	"slices"
	"strings"

	_ "golang.org/x/image/webp" // for image.Decode
)

// API names one of the providers' APIs.
type API string

// The APIs.
const (
	Anthropic       API = "anthropic"
	Bedrock         API = "bedrock"
	Gemini          API = "gemini"
	OpenAIChat      API = "openai-chat"
	OpenAIResponses API = "openai"
)

const megabyte = 1_000_000

// Check returns every reason for which the API would refuse a request's body.
func Check(api API, body []byte) error {
	c := &checker{}
	switch api {
	case Anthropic:
		run(c, body, 32*megabyte, c.anthropic)
	case Bedrock:
		run(c, body, 20*megabyte, c.bedrock)
	case Gemini:
		run(c, body, 20*megabyte, c.gemini)
	case OpenAIChat:
		run(c, body, 50*megabyte, c.chat)
	case OpenAIResponses:
		run(c, body, 50*megabyte, c.responses)
	default:
		return fmt.Errorf("unknown API %q", api)
	}
	return errors.Join(c.refusals...)
}

func run[Request any](c *checker, body []byte, maxBytes int, check func(*Request)) {
	var req Request
	err := json.Unmarshal(body, &req)
	c.require(err == nil, "the body is not a request: %v", err)
	c.require(len(body) <= maxBytes, "the request is too large: %d bytes", len(body))
	if err == nil {
		check(&req)
	}
}

// Body returns the body of a request with these tools and messages.
func Body(api API, tools, messages []json.RawMessage) []byte {
	body := object{"messages": messages}
	switch api {
	case Gemini:
		body = object{"contents": messages}
	case OpenAIResponses:
		body = object{"input": messages}
	}
	if len(tools) > 0 && api == Bedrock {
		body["toolConfig"] = object{"tools": tools}
	} else if len(tools) > 0 {
		body["tools"] = tools
	}
	return body.encode()
}

// checker gathers the refusals of one request, and what is counted over all of it.
type checker struct {
	refusals    []error
	at          int // the message being read
	images      int
	longestSide int
	seen        map[string]bool
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.refusals = append(c.refusals, fmt.Errorf("message %d: %s", c.at, fmt.Sprintf(format, args...)))
	}
}

func (c *checker) unique(what, value string) {
	c.require(!c.seen[what+value], "the %s %q is not unique", what, value)
	if c.seen == nil {
		c.seen = map[string]bool{}
	}
	c.seen[what+value] = true
}

var identifier = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

func (c *checker) name(name string, maxBytes int) {
	c.require(identifier.MatchString(name) && len(name) <= maxBytes, "the name %q does not match the pattern", name)
}

func (c *checker) text(text string) {
	c.require(strings.TrimSpace(text) != "", "text blocks must contain non-whitespace text")
}

func (c *checker) object(what string, value []byte) {
	var members map[string]json.RawMessage
	c.require(json.Unmarshal(value, &members) == nil && members != nil, "%s must be an object, not %.40s", what, value)
}

func (c *checker) image(mimeType string, data []byte, maxBytes int, formats ...string) {
	c.images++
	c.require(len(data) <= maxBytes, "an image has %d bytes", len(data))
	decoded, format, err := image.Decode(bytes.NewReader(data))
	if c.require(err == nil, "could not process an image: %v", err); err == nil {
		c.require(mimeType == "image/"+format && slices.Contains(formats, format), "an image is a %s, given as %s", format, mimeType)
		c.longestSide = max(c.longestSide, decoded.Bounds().Dx(), decoded.Bounds().Dy())
	}
}

func (c *checker) pdf(data []byte) {
	c.require(bytes.HasPrefix(data, []byte("%PDF-")), "the PDF is not valid")
	c.require(!bytes.Contains(data, []byte("/Encrypt ")), "the PDF is password protected")
}

// claudeImages holds Claude's limits, on any platform.
func (c *checker) claudeImages() {
	c.require(c.images <= 100, "too many images: %d", c.images)
	c.require(c.longestSide <= 8000, "an image has a side of %d pixels", c.longestSide)
	c.require(c.images <= 20 || c.longestSide <= 2000, "an image exceeds the size allowed in many-image requests: 2000 pixels")
}

// answers requires that results are those of calls, in any order.
func (c *checker) answers(calls, results []string) {
	c.require(slices.Equal(slices.Sorted(slices.Values(calls)), slices.Sorted(slices.Values(results))),
		"the calls %q are followed by the results %q", calls, results)
}

// content is a list of blocks, or a string in its place.
type content[Block any] struct {
	text   *string
	blocks []Block
}

func (c *content[Block]) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &c.text)
	}
	return json.Unmarshal(data, &c.blocks)
}

// object is JSON in the making.
type object map[string]any

func (o object) encode() []byte {
	data, err := json.Marshal(o)
	if err != nil {
		panic(err) // The test gave something that is not JSON.
	}
	return data
}
