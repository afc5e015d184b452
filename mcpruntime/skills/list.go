package skills

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const extensionID = "io.modelcontextprotocol/skills"

// The bounds on one server's listing.
const (
	maxPages     = 1000
	maxSkills    = 10_000
	maxListBytes = 64 << 20
)

// List returns the entries of a server's skills, and fetches none of their
// files. A server without the extension has none. An invalid entry has its Err
// set. If the listing breaks off, the entries so far come with the error.
//
// A server need not list all that it serves: see [Get].
func List(ctx context.Context, s *mcpruntime.Session, server string) ([]Skill, error) {
	if ok, err := serves(ctx, s, server); !ok {
		return nil, err
	}
	var skills []Skill
	listed, sent := map[string]bool{}, map[string]bool{}
	req := &mcpruntime.Request{Server: server, Method: "skills/list"}
	tooLarge := fmt.Errorf("the list of server %q's skills is %w", server, mcpruntime.ErrTooLarge)
	for pages, size := 0, 0; pages < maxPages; pages++ {
		page, err := s.Request(ctx, req)
		if sent[""] && errors.Is(err, mcpruntime.ErrServer) {
			return skills, nil // An empty cursor is valid, but some servers end a list with one.
		} else if err != nil {
			return skills, err
		}
		if size += len(page); size > maxListBytes {
			break
		}
		for entry := range rawjson.Elements(rawjson.Get(page, "skills")) {
			if uri := text(entry, "uri"); !listed[uri] {
				if len(skills) == maxSkills {
					return skills, tooLarge
				}
				skills, listed[uri] = append(skills, decodeSkill(server, entry)), true
			}
		}
		cursor, more := rawjson.String(rawjson.Get(page, "nextCursor"))
		if !more || sent[cursor] && sent[""] {
			return skills, nil
		} else if sent[cursor] {
			return skills, fmt.Errorf("%w: server %q repeated a cursor in skills/list", mcpruntime.ErrServer, server)
		}
		req.Params, sent[cursor] = object("cursor", cursor), true
	}
	return skills, tooLarge
}

// Get returns the current entry of the skill whose SKILL.md has the given URI,
// listed or not. An invalid entry is an error.
func Get(ctx context.Context, s *mcpruntime.Session, server, uri string) (*Skill, error) {
	if ok, err := serves(ctx, s, server); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%w: server %q serves no skills", mcpruntime.ErrNotFound, server)
	}
	result, err := s.Request(ctx, &mcpruntime.Request{Server: server, Method: "skills/get", Params: object("uri", uri)})
	if err != nil {
		return nil, err
	}
	skill := decodeSkill(server, rawjson.Get(result, "skill"))
	switch {
	case skill.URI != uri:
		return nil, fmt.Errorf("%w: server %q was asked for the skill %.200q, and gave %.200q", mcpruntime.ErrServer, server, uri, skill.URI)
	case skill.Err != nil:
		return nil, fmt.Errorf("%w: %w", mcpruntime.ErrServer, skill.Err)
	}
	return &skill, nil
}

// serves connects to a server, and reports whether it declares the extension.
func serves(ctx context.Context, s *mcpruntime.Session, server string) (bool, error) {
	if err := s.WaitForServer(ctx, server); err != nil {
		return false, err
	}
	return slices.ContainsFunc(s.Status(), func(status mcpruntime.ServerStatus) bool {
		return status.Name == server && rawjson.IsObject(rawjson.Get(status.Capabilities, "extensions", extensionID))
	}), nil
}

func object(key, value string) json.RawMessage { return rawjson.Set(nil, key, rawjson.Quote(value)) }
