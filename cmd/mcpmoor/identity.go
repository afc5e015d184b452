package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/oauth"
)

const maxIDTokenBytes = 1 << 20

// idTokenFile supplies the user's identity token to the servers whose auth is ema_auth.
type idTokenFile struct {
	path string

	mu    sync.Mutex
	piped string // what a pipe gave, which it gives only once
}

// token reads the file each time, so that a long batch sees a renewed token.
func (f *idTokenFile) token(ctx context.Context, req *oauth.AssertionRequest) (string, error) {
	if f.path == "" {
		return "", fmt.Errorf("ema_auth needs an ID token from %s", req.Issuer)
	}
	return interruptibly(ctx, f.read)
}

// read quotes neither the content nor the path, which a slip would make the token itself.
func (f *idTokenFile) read() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.piped != "" {
		return f.piped, nil
	}
	data, err := readFile(f.path, maxIDTokenBytes)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), byteOrderMark))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return "", errors.New("the file must hold one token and nothing else, in UTF-8")
	}
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		f.piped = token
	}
	return token, nil
}
