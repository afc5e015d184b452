package elicitation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"unicode"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	maxParamsBytes  = 1 << 20
	maxContentBytes = 16 << 20
	maxURLBytes     = 16 << 10
	maxDepth        = 128
	maxFields       = 256
	maxOptions      = 10_000 // in a whole form
	maxProblems     = 16
)

// Parse reads the parameters of an elicitation/create request into a question
// of KindForm, KindConfirm or KindURL. Nothing in the parameters makes it an
// approval. The Request shares no memory with params.
//
// It allows for a missing mode, message or schema, and for fields that are
// nullable, untyped or defined by a local reference. It refuses an unknown
// mode, a link that is not http or https, and more than 1 MiB, 256 fields or
// 10,000 options.
func Parse(params json.RawMessage) (*Request, error) {
	req, err := parse(params)
	if err != nil {
		return nil, fmt.Errorf("invalid elicitation request: %w", err)
	}
	return req, nil
}

func parse(params json.RawMessage) (*Request, error) {
	if len(params) > maxParamsBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxParamsBytes)
	}
	if err := rawjson.Check(params, maxDepth); err != nil {
		return nil, err
	}
	if !rawjson.IsObject(params) {
		return nil, errors.New("its parameters are not an object")
	}
	params = bytes.Clone(params)
	members := objectOf(params)
	req := &Request{Method: "elicitation/create", Params: params, Message: text(members["message"])}
	if rawjson.IsObject(members["_meta"]) {
		req.Meta = maps.Collect(rawjson.Members(members["_meta"]))
	}
	mode := "form"
	if given := members["mode"]; given != nil && string(given) != `""` {
		mode = cmp.Or(text(given), string(given))
	} else if members["url"] != nil && members["requestedSchema"] == nil {
		mode = "url"
	}
	switch mode {
	case "url":
		req.Kind, req.URL = KindURL, text(members["url"])
		return req, checkLink(req.URL)
	case "form":
		var err error
		req.Kind, req.Schema = KindConfirm, members["requestedSchema"]
		if req.Fields, err = parseFields(req.Schema); len(req.Fields) > 0 {
			req.Kind = KindForm
		}
		return req, err
	}
	return nil, fmt.Errorf("the mode %.40q is not supported", mode)
}

// checkLink never repeats the link, which may carry a token.
func checkLink(link string) error {
	if len(link) > maxURLBytes {
		return fmt.Errorf("the link is longer than %d bytes", maxURLBytes)
	}
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("the link is not an http or https URL")
	}
	if strings.ContainsFunc(link, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("the link holds invisible characters")
	}
	return nil
}

// An object holds a JSON object's members, less those that are null.
type object map[string]json.RawMessage

func objectOf(v json.RawMessage) object {
	members := maps.Collect(rawjson.Members(v))
	maps.DeleteFunc(members, func(_ string, value json.RawMessage) bool { return rawjson.IsNull(value) })
	return members
}

// text returns a JSON string's text, and "" for any other value.
func text(v json.RawMessage) string {
	s, _ := rawjson.String(v)
	return s
}
