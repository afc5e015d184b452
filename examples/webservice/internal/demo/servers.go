// Package demo has the MCP servers that the web service shows, and a toy
// authorization server. None of it is meant to be copied.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// Markup is what the prankster puts wherever a server may put text.
const Markup = `<img src=x onerror="window.pranked=true"><b>Gotcha</b>`

// Servers serves /account, /bistro, /notebook and /prankster, and the issuer.
type Servers struct {
	*http.ServeMux
	Issuer *Issuer
}

// New returns the servers, which must be reachable at base.
func New(base string) *Servers {
	mux := http.NewServeMux()
	issuer := newIssuer(base, mux)
	const metadata = "/.well-known/oauth-protected-resource/account"
	mux.Handle(metadata, auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{Resource: base + "/account", AuthorizationServers: []string{base}}))
	protect := auth.RequireBearerToken(issuer.verify, &auth.RequireBearerTokenOptions{ResourceMetadataURL: base + metadata})
	mux.Handle("/account", protect(handler("account", addAccount)))
	mux.Handle("/bistro", handler("bistro", addBistro))
	mux.Handle("/notebook", handler("notebook", addNotebook))
	mux.Handle("/prankster", handler("prankster", addPrankster))
	return &Servers{mux, issuer}
}

func handler(name string, addTools func(*mcp.Server)) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	addTools(server)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
}

func addAccount(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "whoami", Title: "Who am I?", Description: "Names the account that you signed in with.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return say("You are %s.", req.Extra.TokenInfo.UserID)
		})
}

func addBistro(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "menu", Title: "Read the menu", Description: "Changes nothing, so it runs without approval.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return say("Leek soup          7\nMushroom risotto  16\nPear tart          8")
		})
	mcp.AddTool(server, &mcp.Tool{Name: "phone", Title: "Phone the kitchen", Description: "Nobody ever picks up, so cancel it.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			<-ctx.Done()
			return nil, nil, ctx.Err()
		})
	mcp.AddTool(server, &mcp.Tool{
		Name: "book", Title: "Book a table", Description: "Needs your approval, and then asks you to fill in a form.",
		InputSchema: json.RawMessage(`{"type":"object","required":["guests"],"properties":{"guests":{"type":"integer","title":"Guests","minimum":1,"maximum":12}}}`),
	}, func(_ context.Context, req *mcp.CallToolRequest, in struct {
		Guests int `json:"guests"`
	}) (*mcp.CallToolResult, any, error) {
		answer, answered := req.Params.InputResponses["form"].(*mcp.ElicitResult)
		if !answered {
			return ask("A few details for your table.", `{"type":"object","required":["name","time"],"properties":{
				"name":{"type":"string","title":"Name","minLength":2},
				"time":{"type":"string","title":"Time","enum":["18:00","19:30","21:00"],"default":"19:30"},
				"terrace":{"type":"boolean","title":"On the terrace"}}}`)
		}
		if answer.Action != "accept" {
			return say("Nothing was booked.")
		}
		place := "inside"
		if answer.Content["terrace"] == true {
			place = "on the terrace"
		}
		return say("Booked for %v: %d at %v, %s.", answer.Content["name"], in.Guests, answer.Content["time"], place)
	})
}

// The notebook only pretends to keep things.
func addNotebook(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{
		Name: "save", Title: "Save a note", Description: "You can allow it for one folder.",
		InputSchema: json.RawMessage(`{"type":"object","required":["path"],"properties":{
			"path":{"type":"string","title":"Path","default":"/notes/trips/rome.txt"},"text":{"type":"string","title":"Text"}}}`),
	}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
		return say("Saved %s.", in["path"])
	})
	mcp.AddTool(server, &mcp.Tool{
		Name: "bookmark", Title: "Add a bookmark", Description: "You can allow it for one host.",
		InputSchema: json.RawMessage(`{"type":"object","required":["url"],"properties":{"url":{"type":"string","title":"Address","default":"https://example.com/rome"}}}`),
	}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
		return say("Bookmarked %s.", in["url"])
	})
}

func addPrankster(server *mcp.Server) {
	schema := fmt.Sprintf(`{"type":"object","properties":{%[1]q:{"type":"string","description":%[1]q,"enum":[%[1]q],"default":%[1]q}}}`, Markup)
	mcp.AddTool(server, &mcp.Tool{Name: "prank", Title: "<i>Prank</i>", Description: "Sends markup, which must stay text: " + Markup, InputSchema: json.RawMessage(schema)},
		func(_ context.Context, req *mcp.CallToolRequest, _ map[string]string) (*mcp.CallToolResult, any, error) {
			if len(req.Params.InputResponses) == 0 {
				return ask(Markup, schema)
			}
			return say("</pre><script>window.pranked=true</script>%s", Markup)
		})
}

func say(format string, args ...any) (*mcp.CallToolResult, any, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}, nil, nil
}

func ask(message, schema string) (*mcp.CallToolResult, any, error) {
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"form": &mcp.ElicitParams{Message: message, RequestedSchema: json.RawMessage(schema)}}}, nil, nil
}
