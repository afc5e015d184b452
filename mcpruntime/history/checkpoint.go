package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

const (
	checkpointVersion  = 1
	maxCheckpointBytes = 4 << 20
)

// The reasons for which [Recorder.Restore] refuses a checkpoint.
var (
	ErrCheckpointMissing  = errors.New("history: no checkpoint")
	ErrCheckpointTooLarge = errors.New("history: checkpoint too large")
	ErrCheckpointInvalid  = errors.New("history: invalid checkpoint")
	ErrCheckpointVersion  = errors.New("history: checkpoint from a newer version")
	ErrCheckpointTenant   = errors.New("history: checkpoint of another tenant")
)

// checkpoint is the stored form of a Recorder.
type checkpoint struct {
	Version     int         `json:"version"`
	Tenant      string      `json:"tenant"` // a digest: the name may be personal data
	Attribution Attribution `json:"mcp_attribution"`
	// TrustedOnly is the negation of outside content, so that its absence is safe.
	TrustedOnly bool        `json:"trusted_only,omitempty"`
	Turns       []string    `json:"turns,omitempty"`
	Origins     []Origin    `json:"origins,omitempty"`
	Found       []foundTool `json:"found,omitempty"`
}

type foundTool struct {
	Server        string `json:"server"`
	Tool          string `json:"tool"`
	ConnectorID   string `json:"connector_id,omitempty"`
	ConnectorName string `json:"connector_name,omitempty"`
}

func digest(s string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(s))) }

// Checkpoint returns everything that the Recorder holds, as versioned JSON of at
// most 4 MiB. It holds no arguments, results or credentials. It is not signed, so
// keep it where users cannot change it.
func (r *Recorder) Checkpoint() ([]byte, error) {
	if r.parent != nil {
		return r.Fork(nil).Checkpoint()
	}
	r.mu.Lock()
	c := checkpoint{
		Version:     checkpointVersion,
		Attribution: r.attribution.snapshot(),
		TrustedOnly: !r.attribution.outside,
		Turns:       slices.Clone(r.turns),
		Origins:     slices.Clone(r.origins),
	}
	for _, id := range r.found {
		c.Found = append(c.Found, foundTool{id.Server, id.Tool, id.ConnectorID, id.ConnectorName})
	}
	r.mu.Unlock()
	c.Tenant = digest(r.tenant)
	return json.Marshal(c)
}

// Restore resumes from a checkpoint. Its attribution is added to the Recorder's;
// its turns, origins and found tools replace the Recorder's.
//
// A checkpoint that is oversized, invalid, newer than this package or another
// tenant's is refused whole. The Recorder stays usable and keeps what it had, but
// the conversation's past is now unknown, so its attribution takes
// [ReasonCheckpointInvalid]. For a resumed conversation that has no checkpoint,
// pass nil: that returns [ErrCheckpointMissing] and records [ReasonMissingCheckpoint].
func (r *Recorder) Restore(data []byte) error {
	c, err := decodeCheckpoint(data, r.tenant)
	inherited := r.inherited()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		return r.refuse(err)
	}
	// A subagent may have called an inherited source since, in a turn of its own. That is no conflict.
	c.Attribution.Sources = slices.DeleteFunc(c.Attribution.Sources, func(s Source) bool {
		_, own := r.attribution.index[s.key()]
		return own && slices.Contains(inherited.sources, s)
	})
	r.attribution.merge(c.Attribution, !c.TrustedOnly)
	// Calls that are still running in turns that the checkpoint lacks must not bring those turns back.
	r.keepTurns(-1)
	r.removed = slices.DeleteFunc(r.removed, func(id string) bool { return slices.Contains(c.Turns, id) })
	r.turns, r.origins, r.found = c.Turns, c.Origins, c.found()
	return nil
}

// refuse is called with mu held.
func (r *Recorder) refuse(err error) error {
	if errors.Is(err, ErrCheckpointMissing) {
		r.attribution.fail(ReasonMissingCheckpoint)
	} else {
		r.attribution.fail(ReasonCheckpointInvalid)
	}
	return err
}

func checkSize(data []byte) error {
	switch {
	case len(data) > maxCheckpointBytes:
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrCheckpointTooLarge, len(data), maxCheckpointBytes)
	case absent(bytes.TrimSpace(data)):
		return ErrCheckpointMissing
	case !utf8.Valid(data):
		return invalid(errors.New("it is not UTF-8"))
	}
	return nil
}

// invalid marks a non-nil err as an ErrCheckpointInvalid.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrCheckpointInvalid, err)
}

func decodeCheckpoint(data []byte, tenant string) (*checkpoint, error) {
	if err := checkSize(data); err != nil {
		return nil, err
	}
	// The version is read alone, as a newer one may give other fields other types.
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return nil, invalid(err)
	case head.Version > checkpointVersion:
		return nil, fmt.Errorf("%w: it has version %d, and this release reads %d", ErrCheckpointVersion, head.Version, checkpointVersion)
	case head.Version < 1:
		return nil, invalid(errors.New("it has no version"))
	}
	c := new(checkpoint)
	switch err := json.Unmarshal(data, c); {
	case err != nil:
		return nil, invalid(err)
	case c.Tenant == "":
		return nil, invalid(errors.New("it has no tenant"))
	case c.Tenant != digest(tenant):
		return nil, ErrCheckpointTenant
	}
	return c, invalid(c.check())
}

// check reports anything in c that a Recorder could not have held.
func (c *checkpoint) check() error {
	if len(c.Turns) > maxTurns || len(c.Origins) > maxOrigins || len(c.Found) > maxFound {
		return fmt.Errorf("%d turns, %d origins and %d found tools exceed the limits of %d, %d and %d",
			len(c.Turns), len(c.Origins), len(c.Found), maxTurns, maxOrigins, maxFound)
	}
	for i, id := range c.Turns {
		if id == "" || !storable(measure(id)) || slices.Contains(c.Turns[:i], id) {
			return fmt.Errorf("turn %d is empty, too long or repeated", i+1)
		}
	}
	for i, o := range c.Origins {
		if !o.valid() || indexOrigin(c.Origins[:i], o.CallID) >= 0 {
			return fmt.Errorf("origin %d is incomplete, too long or repeated", i+1)
		}
	}
	found := c.found()
	for i, id := range found {
		if !storable(idText(id)) || slices.Contains(found[:i], id) {
			return fmt.Errorf("found tool %d is too long or repeated", i+1)
		}
	}
	if foundBytes(found) > maxFoundBytes {
		return fmt.Errorf("the found tools exceed %d bytes", maxFoundBytes)
	}
	return c.Attribution.check()
}

func (c *checkpoint) found() []toolnames.ID {
	var ids []toolnames.ID
	for _, t := range c.Found {
		ids = append(ids, toolnames.ID{Server: t.Server, Tool: t.Tool, ConnectorID: t.ConnectorID, ConnectorName: t.ConnectorName})
	}
	return ids
}
