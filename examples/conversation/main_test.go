package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

func TestClientsOfBothErasGetAnAnswer(t *testing.T) {
	// A client that closes right after cancelling may never send the cancellation.
	conversations, err := conversation.NewServer(conversation.AgentFunc(tally), &conversation.Options{Heartbeat: 50 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "tally", Version: "1"}, nil)
	conversations.Register(server)
	verify, err := verifier("ada=token")
	if err != nil {
		t.Fatal(err)
	}
	signedIn := auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(handler(server))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer token")
		signedIn.ServeHTTP(w, r)
	}))
	defer web.Close()
	defer conversations.Close()

	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(version, func(t *testing.T) {
			ctx, answered := context.WithCancel(t.Context())
			defer answered()
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
					if payload, _ := json.Marshal(req.Params.Meta); strings.Contains(string(payload), "The total is 42.") {
						answered()
					}
				},
			}).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: web.URL}, &mcp.ClientSessionOptions{ProtocolVersion: version})
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			if got := session.InitializeResult().ProtocolVersion; got != version {
				t.Errorf("negotiated %s", got)
			}
			created, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "conversationCreate", Arguments: map[string]string{"prompt": "50 and -8"}})
			if err != nil || created.IsError {
				t.Fatalf("got %+v, %v", created, err)
			}
			ids, _ := created.StructuredContent.(map[string]any)
			stream := &mcp.CallToolParams{Name: "conversationStream", Arguments: map[string]any{"conversationId": ids["conversationId"]}}
			stream.SetProgressToken(1)
			if res, err := session.CallTool(ctx, stream); !errors.Is(err, context.Canceled) {
				t.Errorf("got %+v, %v", res, err)
			}
		})
	}
}
