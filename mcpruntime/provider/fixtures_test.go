package provider_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// apis has a dialect's name for each API.
var apis = []modelapi.API{modelapi.Anthropic, modelapi.Bedrock, modelapi.Gemini, modelapi.OpenAIChat, modelapi.OpenAIResponses}

func eachAPI(t *testing.T, test func(*testing.T, modelapi.API, *provider.Dialect)) {
	for _, api := range apis {
		t.Run(string(api), func(t *testing.T) { test(t, api, named(t, string(api))) })
	}
}

// refusal returns why the provider would refuse a request with these messages.
func refusal(api modelapi.API, d *provider.Dialect, catalog *mcpruntime.Catalog, messages []json.RawMessage) error {
	return modelapi.Check(api, modelapi.Body(api, d.Tools(catalog), messages))
}

func picture(data []byte) mcp.Content { return &mcp.ImageContent{MIMEType: "image/png", Data: data} }

func gray(width, height int) image.Image { return image.NewGray(image.Rect(0, 0, width, height)) }

func asPNG(img image.Image) []byte {
	var b bytes.Buffer
	must(0, png.Encode(&b, img))
	return b.Bytes()
}

func asJPEG(img image.Image) []byte {
	var b bytes.Buffer
	must(0, jpeg.Encode(&b, img, nil))
	return b.Bytes()
}

func animatedGIF() []byte {
	frame := image.NewPaletted(image.Rect(0, 0, 2, 2), color.Palette{color.White, color.Black})
	var b bytes.Buffer
	must(0, gif.EncodeAll(&b, &gif.GIF{Image: []*image.Paletted{frame, frame}, Delay: []int{1, 1}}))
	return b.Bytes()
}

// behindLogin serves a server over HTTP, behind an issuer that lets anyone in.
func behindLogin(t *testing.T, name string, server *mcp.Server) mcpruntime.Server {
	serve := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch path := r.URL.Path; {
		case strings.Contains(path, "oauth-protected-resource"):
			fmt.Fprintf(w, `{"resource":"http://%[1]s/mcp","authorization_servers":["http://%[1]s"]}`, r.Host)
		case strings.Contains(path, "oauth-authorization-server"):
			fmt.Fprintf(w, `{"issuer":"http://%[1]s","authorization_endpoint":"http://%[1]s/authorize","token_endpoint":"http://%[1]s/token",
				"response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`, r.Host)
		case path == "/token":
			fmt.Fprint(w, `{"access_token":"a-token","token_type":"Bearer"}`)
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			serve.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(site.Close)
	return mcpruntime.Server{Name: name, HTTP: &mcpruntime.HTTP{URL: site.URL + "/mcp", OAuth: &oauth.Config{ClientID: "test"}}}
}

func logIn(ctx context.Context, s *mcpruntime.Session, server string) error {
	return s.Login(ctx, server, &oauth.LoginOptions{Paste: func(_ context.Context, link string) (string, error) {
		query := must(url.Parse(link)).Query()
		return query.Get("redirect_uri") + "?" + url.Values{"code": {"c"}, "state": {query.Get("state")}}.Encode(), nil
	}})
}
