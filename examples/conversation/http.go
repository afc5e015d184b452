package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func serveHTTP(ctx context.Context, server *mcp.Server, address, tokens string) error {
	verify, err := verifier(tokens)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "listening on http://%s\n", listener.Addr())

	signedIn := auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	web := &http.Server{Handler: signedIn(handler(server)), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// Streams get a moment to send their results. Idle GET streams never end.
	grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if web.Shutdown(grace) == nil {
		return nil
	}
	return web.Close()
}

// handler lets clients of either era cancel a stream. Older ones send a
// notification, which needs a session. Newer ones hang up, and have none.
func handler(server *mcp.Server) http.Handler {
	get := func(*http.Request) *mcp.Server { return server }
	older := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{SessionTimeout: time.Hour})
	newer := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= "2026-07-28" {
			newer.ServeHTTP(w, r)
		} else {
			older.ServeHTTP(w, r)
		}
	})
}

// verifier reads "caller=token,caller=token". The UserID that it finds is the conversation's caller.
func verifier(tokens string) (auth.TokenVerifier, error) {
	callers := map[[sha256.Size]byte]string{}
	for pair := range strings.SplitSeq(tokens, ",") {
		caller, token, _ := strings.Cut(pair, "=")
		if caller == "" || token == "" {
			return nil, errors.New("set AGENT_TOKENS to caller=token pairs, with commas between them")
		}
		callers[sha256.Sum256([]byte(token))] = caller
	}
	return func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		if caller, ok := callers[sha256.Sum256([]byte(token))]; ok {
			return &auth.TokenInfo{UserID: caller}, nil
		}
		return nil, auth.ErrInvalidToken
	}, nil
}
