package redisstore

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// writeGrant sets the field ARGV[1] of KEYS[1] to ARGV[2], or deletes it if that
// is empty. It returns 0 if the field is of a newer format.
const writeGrant = luaNewer + `
if newer(redis.call('HGET', KEYS[1], ARGV[1])) then return 0 end
if ARGV[2] == '' then
	redis.call('HDEL', KEYS[1], ARGV[1])
else
	redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
end
return 1`

// Approvals returns the store for SessionOptions.Approvals. A tenant's approvals
// are one hash, which never expires. A value that is damaged or newer approves
// nothing, and List reports it beside the approvals that it could read. The store
// is a [mcpruntime.NarrowApprovalStore].
func (s *Store) Approvals() mcpruntime.ApprovalStore { return approvalStore{s} }

type approvalStore struct{ *Store }

func (a approvalStore) key(tenant string) string { return a.hashedKey("approvals", tenant) }

// narrowKey is a hash of its own, since a release that knows nothing of narrow
// approvals would list one as an approval of the whole tool.
func (a approvalStore) narrowKey(tenant string) string {
	return a.hashedKey("narrow-approvals", tenant)
}

func (a approvalStore) HasNarrow(ctx context.Context, tenant string, ids []string) (bool, error) {
	if len(ids) == 0 {
		return false, nil
	}
	var values []any
	err := a.exchange(ctx, a.narrowKey(tenant), func(ctx context.Context) (err error) {
		values, err = a.client.HMGet(ctx, a.narrowKey(tenant), ids...).Result()
		return err
	})
	for i, value := range values {
		if stored, ok := value.(string); ok {
			if _, err = a.decode([]byte(stored), tenant, ids[i]); err == nil {
				return true, nil
			}
		}
	}
	return false, err
}

func (a approvalStore) Has(ctx context.Context, tenant, id string) (bool, error) {
	var stored []byte
	err := a.exchange(ctx, a.key(tenant), func(ctx context.Context) (err error) {
		stored, err = a.client.HGet(ctx, a.key(tenant), id).Bytes()
		return err
	})
	if errors.Is(err, redis.Nil) {
		return false, nil
	}
	if err == nil {
		_, err = a.decode(stored, tenant, id)
	}
	return err == nil, err
}

func (a approvalStore) Save(ctx context.Context, grant mcpruntime.Grant) error {
	stored, err := encodeGrant(grant)
	if err != nil {
		return err
	}
	key := a.key(grant.Tenant)
	if grant.Extent != "" {
		key = a.narrowKey(grant.Tenant)
	}
	return a.writeUnlessNewer(ctx, writeGrant, key, grant.ID, stored)
}

func (a approvalStore) List(ctx context.Context, tenant string) ([]mcpruntime.Grant, error) {
	fields := map[string]string{}
	var err error
	for _, key := range []string{a.key(tenant), a.narrowKey(tenant)} {
		if err := a.exchange(ctx, key, func(ctx context.Context) error {
			some, err := a.client.HGetAll(ctx, key).Result()
			maps.Copy(fields, some)
			return err
		}); err != nil {
			return nil, err
		}
	}
	var grants []mcpruntime.Grant
	for id, stored := range fields {
		if grant, failed := a.decode([]byte(stored), tenant, id); failed == nil {
			grants = append(grants, grant)
		} else {
			err = errors.Join(err, failed)
		}
	}
	return grants, err
}

func (a approvalStore) Delete(ctx context.Context, tenant, id string) error {
	if err := a.writeUnlessNewer(ctx, writeGrant, a.key(tenant), id, ""); err != nil {
		return err
	}
	return a.writeUnlessNewer(ctx, writeGrant, a.narrowKey(tenant), id, "")
}

func encodeGrant(grant mcpruntime.Grant) ([]byte, error) {
	data, err := json.Marshal(grant)
	return withHeader(data), err
}

func (a approvalStore) decode(stored []byte, tenant, id string) (mcpruntime.Grant, error) {
	var grant mcpruntime.Grant
	data, err := payload(stored)
	// Going through runes replaces bytes that are not UTF-8, as JSON did.
	if err == nil && (json.Unmarshal(data, &grant) != nil || grant.ID != id || grant.Tenant != string([]rune(tenant))) {
		err = errDamaged
	}
	if err != nil {
		return mcpruntime.Grant{}, badValue(a.key(tenant)+" "+id, err)
	}
	grant.Tenant = tenant
	return grant, nil
}
