package oauth

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime/debug"
)

// fromHost runs host code, and turns its panic into an error. Most of it runs on
// our goroutines, where the host could not recover for itself.
func fromHost[T any](c *Client, what string, f func() (T, error)) (value T, err error) {
	defer func() {
		if p := recover(); p != nil {
			c.opts.Logger.Error("a host callback panicked", "callback", what, "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("%s panicked: %v", what, p)
		}
	}()
	return f()
}

func (c *Client) callHost(what string, f func() error) error {
	_, err := fromHost(c, what, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// guardOptions wraps the host's functions. After a panic each gives its refusal.
func (c *Client) guardOptions() {
	given, o := c.opts, &c.opts
	c.store = guardedStore{c}
	if given.AutoLogin != nil {
		o.AutoLogin = func(t Target) *LoginOptions {
			opts, _ := fromHost(c, "AutoLogin", func() (*LoginOptions, error) { return given.AutoLogin(t), nil })
			return opts
		}
	}
	if given.IdentityToken != nil {
		o.IdentityToken = func(ctx context.Context, req *AssertionRequest) (string, error) {
			return fromHost(c, "IdentityToken", func() (string, error) { return given.IdentityToken(ctx, req) })
		}
	}
	if given.AllowAddress != nil {
		o.AllowAddress = func(d *Destination) bool {
			allowed, _ := fromHost(c, "AllowAddress", func() (bool, error) { return given.AllowAddress(d), nil })
			return allowed
		}
	}
	if given.LookupIP != nil {
		o.LookupIP = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return fromHost(c, "LookupIP", func() ([]netip.Addr, error) { return given.LookupIP(ctx, host) })
		}
	}
	if given.Dial != nil {
		o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return fromHost(c, "Dial", func() (net.Conn, error) { return given.Dial(ctx, network, address) })
		}
	}
}

type guardedStore struct{ c *Client }

func (s guardedStore) Load(ctx context.Context, key string) ([]byte, error) {
	return fromHost(s.c, "the token store", func() ([]byte, error) { return s.c.opts.Store.Load(ctx, key) })
}

func (s guardedStore) Swap(ctx context.Context, change *Change) (bool, error) {
	return fromHost(s.c, "the token store", func() (bool, error) { return s.c.opts.Store.Swap(ctx, change) })
}
