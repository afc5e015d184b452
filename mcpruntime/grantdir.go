package mcpruntime

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const grantFormat = 1

var errNewerGrant = errors.New("it was written by a newer version of mcpmoor")

// NewDirApprovalStore returns a store that keeps each approval in an owner-only
// file under dir, which it creates when it first saves. Processes may share it.
// A file of a newer format approves nothing, and is never changed or removed.
// The store is a [NarrowApprovalStore].
func NewDirApprovalStore(dir string) ApprovalStore {
	if dir == "" {
		return dirApprovals{}
	}
	return dirApprovals{grantDir(dir), grantDir(filepath.Join(dir, "narrow"))}
}

// dirApprovals keeps narrow approvals where a release that knows nothing of them
// never looks, since it would list one as an approval of the whole tool.
type dirApprovals struct{ whole, narrow grantDir }

func (d dirApprovals) Has(_ context.Context, tenant, id string) (bool, error) {
	return d.whole.has(tenant, id)
}

func (d dirApprovals) HasNarrow(_ context.Context, tenant string, ids []string) (_ bool, err error) {
	for _, id := range ids {
		found, failed := d.narrow.has(tenant, id)
		if found {
			return true, nil
		}
		err = errors.Join(err, failed)
	}
	return false, err
}

func (d dirApprovals) Save(_ context.Context, grant Grant) error {
	if grant.Extent != "" {
		return d.narrow.save(grant)
	}
	return d.whole.save(grant)
}

// List returns the grants that it could read, and an error for each that it could not.
func (d dirApprovals) List(_ context.Context, tenant string) ([]Grant, error) {
	whole, wholeErr := d.whole.list(tenant)
	narrow, narrowErr := d.narrow.list(tenant)
	return append(whole, narrow...), errors.Join(wholeErr, narrowErr)
}

func (d dirApprovals) Delete(_ context.Context, tenant, id string) error {
	if err := d.whole.delete(tenant, id); err != nil {
		return err
	}
	return d.narrow.delete(tenant, id)
}

// grantDir has a folder for each tenant, and in it a file for each approval.
type grantDir string

type grantFile struct {
	Version int `json:"version"`
	Grant
}

func (d grantDir) tenantDir(tenant string) string {
	return filepath.Join(string(d), digest.Of([]byte(tenant)).String()[:32])
}

func (d grantDir) path(tenant, id string) (string, error) {
	if d == "" {
		return "", errors.New("the approval store has no directory")
	}
	if raw, err := hex.DecodeString(id); err != nil || len(raw) != sha256.Size {
		return "", fmt.Errorf("%q is not the id of an approval", termtext.Clip(id, 80))
	}
	return filepath.Join(d.tenantDir(tenant), id+".json"), nil
}

func (d grantDir) read(tenant, id string) (Grant, error) {
	path, err := d.path(tenant, id)
	if err != nil {
		return Grant{}, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Grant{}, err
	}
	// The version is read alone: a newer format's other members may not decode.
	var file grantFile
	switch err = json.Unmarshal(data, &file); {
	case json.Valid(data) && rawjson.IntAt(data, "version") > grantFormat:
		err = errNewerGrant
	case err == nil && (file.Version < 1 || file.ID != id || file.Tenant != tenant):
		err = errors.New("it is not the approval that its name says")
	}
	if err != nil {
		return Grant{}, fmt.Errorf("%s: %w", path, err)
	}
	return file.Grant, nil
}

func (d grantDir) has(tenant, id string) (bool, error) {
	_, err := d.read(tenant, id)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// writablePath refuses a file that a newer version wrote.
func (d grantDir) writablePath(tenant, id string) (string, error) {
	if _, err := d.read(tenant, id); errors.Is(err, errNewerGrant) {
		return "", err
	}
	return d.path(tenant, id)
}

func (d grantDir) save(grant Grant) error {
	path, err := d.writablePath(grant.Tenant, grant.ID)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(grantFile{Version: grantFormat, Grant: grant}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	atomicfile.Sweep(filepath.Dir(path), func(target string) bool { return strings.HasSuffix(target, ".json") })
	return atomicfile.Replace(path, append(data, '\n'), 0o600)
}

func (d grantDir) list(tenant string) ([]Grant, error) {
	files, err := os.ReadDir(d.tenantDir(tenant))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var grants []Grant
	for _, file := range files {
		id, ok := strings.CutSuffix(file.Name(), ".json")
		if _, invalid := d.path(tenant, id); !ok || invalid != nil {
			continue
		}
		if grant, failed := d.read(tenant, id); failed == nil {
			grants = append(grants, grant)
		} else if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return grants, err
}

func (d grantDir) delete(tenant, id string) error {
	path, err := d.writablePath(tenant, id)
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
