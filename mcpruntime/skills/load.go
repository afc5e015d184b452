package skills

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// ErrUnverified matches the error for content that is not what its skill's entry
// describes, or that the entry cannot vouch for. The content is withheld. The
// skill may only have been updated: [Get] gives the new entry, which any earlier
// approval does not cover.
var ErrUnverified = errors.New("not verified")

// LoadOptions adjusts loading. Nil means the defaults.
type LoadOptions struct {
	// AllowDynamic loads a dynamic skill, checking only its front matter and that
	// at most 16 MiB is read in all. False refuses one.
	AllowDynamic bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Loaded is a skill whose instructions have been verified. It keeps the entry
// that it was loaded from, and is safe for concurrent use.
type Loaded struct {
	// Text is the whole of SKILL.md.
	Text string

	session *mcpruntime.Session
	skill   Skill
	fetched atomic.Int64 // bytes of a dynamic skill
}

// Load fetches a skill's SKILL.md, and checks its size, digest and front matter
// against the entry. It counts in the conversation's attribution.
func Load(ctx context.Context, s *mcpruntime.Session, skill *Skill, opts *LoadOptions) (*Loaded, error) {
	switch {
	case skill == nil:
		return nil, errors.New("skills: Load needs a Skill")
	case skill.Err != nil:
		return nil, skill.Err
	case skill.Dynamic && (opts == nil || !opts.AllowDynamic):
		return nil, fmt.Errorf("%s is %w: it is dynamic, so it has no digests (LoadOptions.AllowDynamic)", skill.label(), ErrUnverified)
	}
	l := &Loaded{session: s, skill: *skill}
	l.skill.Files, l.skill.FrontMatter = slices.Clone(skill.Files), slices.Clone(skill.FrontMatter)
	data, err := l.ReadFile(ctx, mainFile)
	if err != nil {
		return nil, err
	}
	l.Text = string(data)
	return l, nil
}

// ReadFile fetches one of the skill's files, by its path from the skill's
// directory, and checks its size and digest. A file that the entry does not list
// is never asked for.
func (l *Loaded) ReadFile(ctx context.Context, name string) ([]byte, error) {
	skill, name := &l.skill, path.Clean(name)
	unverified := func(problem error) error {
		return fmt.Errorf("the file %.200q of %s is %w: %w", name, skill.label(), ErrUnverified, problem)
	}
	i := slices.IndexFunc(skill.Files, func(f File) bool { return f.Path == name })
	if !isLocal(name) || i < 0 && !skill.Dynamic {
		return nil, unverified(errors.New("the skill's entry does not list it"))
	}
	uri := skill.root() + name
	result, err := l.session.Request(ctx, &mcpruntime.Request{Server: skill.Server, Method: "resources/read", Params: object("uri", uri)})
	if err != nil {
		return nil, err
	}
	data, problem := contentOf(result, uri)
	switch {
	case problem != nil:
	case i >= 0:
		problem = skill.Files[i].check(data)
	case l.fetched.Add(int64(len(data))) > maxSkillBytes:
		problem = fmt.Errorf("the skill has given more than %d MiB", maxSkillBytes>>20)
	}
	if problem == nil && name == mainFile {
		problem = checkFrontMatter(data, skill.FrontMatter)
	}
	if problem != nil {
		return nil, unverified(problem)
	}
	return data, nil
}

func (f *File) check(data []byte) error {
	if len(data) != f.Size {
		return fmt.Errorf("its size is %d bytes, and the entry says %d", len(data), f.Size)
	}
	if "sha256:"+digest.Of(data).String() != f.Digest {
		return errors.New("its digest differs from the entry's")
	}
	return nil
}

// contentOf returns the bytes that a result of resources/read holds for a URI.
func contentOf(result json.RawMessage, uri string) ([]byte, error) {
	parts := slices.Collect(rawjson.Elements(rawjson.Get(result, "contents")))
	for _, part := range parts {
		if len(parts) > 1 && text(part, "uri") != uri { // A lone part may spell its URI another way.
			continue
		}
		if blob, ok := rawjson.String(rawjson.Get(part, "blob")); ok {
			return base64.StdEncoding.DecodeString(blob)
		}
		if content, ok := rawjson.String(rawjson.Get(part, "text")); ok {
			return []byte(content), nil
		}
	}
	return nil, errors.New("the server gave no content for it")
}
