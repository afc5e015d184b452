package oauth

import (
	"context"
	"net"
	"net/netip"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// guardCallbacks wraps the host's functions. After a panic each gives its refusal.
func guardCallbacks(o *Options) {
	given := *o
	if given.AutoLogin != nil {
		o.AutoLogin = func(t Target) *LoginOptions {
			opts, _ := panics.GuardValue(o.Logger, "AutoLogin", func() (*LoginOptions, error) { return given.AutoLogin(t), nil })
			return opts
		}
	}
	if given.IdentityToken != nil {
		o.IdentityToken = func(ctx context.Context, req *AssertionRequest) (string, error) {
			return panics.GuardValue(o.Logger, "IdentityToken", func() (string, error) { return given.IdentityToken(ctx, req) })
		}
	}
	if given.AllowAddress != nil {
		o.AllowAddress = func(d *Destination) bool {
			allowed, _ := panics.GuardValue(o.Logger, "AllowAddress", func() (bool, error) { return given.AllowAddress(d), nil })
			return allowed
		}
	}
	if given.LookupIP != nil {
		o.LookupIP = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return panics.GuardValue(o.Logger, "LookupIP", func() ([]netip.Addr, error) { return given.LookupIP(ctx, host) })
		}
	}
	if given.Dial != nil {
		o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return panics.GuardValue(o.Logger, "Dial", func() (net.Conn, error) { return given.Dial(ctx, network, address) })
		}
	}
}

type guardedStore struct{ c *Client }

func (s guardedStore) Load(ctx context.Context, key string) ([]byte, error) {
	return panics.GuardValue(s.c.opts.Logger, "the token store", func() ([]byte, error) { return s.c.opts.Store.Load(ctx, key) })
}

func (s guardedStore) Swap(ctx context.Context, change *Change) (bool, error) {
	return panics.GuardValue(s.c.opts.Logger, "the token store", func() (bool, error) { return s.c.opts.Store.Swap(ctx, change) })
}
