package provider_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func TestNames(t *testing.T) {
	for _, name := range provider.Names() {
		if got := named(t, name).Info().Name; got != name {
			t.Errorf("%s calls itself %s", name, got)
		}
	}
	if _, err := provider.Named("other"); err == nil || !strings.Contains(err.Error(), "gemini-json") {
		t.Errorf("got %v", err)
	}
}

func TestAnthropicRationsStrictTools(t *testing.T) {
	for schema, want := range map[string]int{
		emptySchema: 20,
		`{"properties":{"a":{"type":"string"},"b":{"properties":{"c":{"type":"string"}}}}}`: 8,
		`{"properties":{"a":{"type":["string","null"]}},"required":["a"]}`:                  16,
	} {
		adapted := named(t, "anthropic-strict").Adapt(slices.Repeat([]mcpruntime.Tool{{InputSchema: []byte(schema)}}, 30))
		for i, a := range adapted {
			if a.Err != nil || a.Strict != (i < want) || !a.Strict && !strings.HasPrefix(a.Notes[0], "not strict: ") {
				t.Fatalf("%s: tool %d is %+v", schema, i, a)
			}
		}
	}
}

func TestOneBadSchemaCostsOnlyItsTool(t *testing.T) {
	adapted := named(t, "openai-strict").Adapt([]mcpruntime.Tool{
		{InputSchema: []byte(`{"type":"array"}`)},
		{InputSchema: []byte(`{"properties":{"x":{"$ref":"#/gone"}}}`)},
		{InputSchema: []byte(`{"minProperties":1}`), Description: "Does it."},
	})
	if adapted[0].Err == nil || adapted[1].Err != nil || adapted[1].Strict || !adapted[2].Strict ||
		adapted[2].Description != "Does it.\n\n(For the arguments as a whole, minProperties: 1)" {
		t.Errorf("got %+v", adapted)
	}
}

func TestDescribedConstraintIsStillChecked(t *testing.T) {
	s, _ := open(t, named(t, "anthropic-strict"), shop("", tool("a", sizeSchema)))
	res := must(s.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__shop__a", Arguments: []byte(`{"size":0}`)}))
	if !errors.Is(res.Err, mcpruntime.ErrInvalidArguments) {
		t.Errorf("got %v", res.Err)
	}
}

var pdf = &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "u:p", MIMEType: "application/pdf", Blob: []byte("%PDF-1")}}

func pngOf(width int) []byte {
	var b bytes.Buffer
	must(0, png.Encode(&b, image.NewGray(image.Rect(0, 0, width, 1))))
	return b.Bytes()
}

func TestAccepts(t *testing.T) {
	var smallGIF bytes.Buffer
	must(0, gif.Encode(&smallGIF, image.NewGray(image.Rect(0, 0, 1, 1)), nil))
	const webp, all = "RIFF\x00\x00\x00\x00WEBP", "openai anthropic gemini bedrock"
	for _, c := range []struct{ name, mimeType, data, takers string }{
		{"png", "image/png", string(pngOf(1)), all},
		{"wide png", "image/png", string(pngOf(8001)), "openai gemini"},
		{"heavy png", "image/png", string(pngOf(1)) + strings.Repeat("x", 4<<20), "openai gemini"},
		{"false png", "image/png", "hello", ""},
		{"gif", "image/gif", smallGIF.String(), "openai anthropic bedrock"},
		{"lossy webp", "image/webp", webp + "VP8 \x00\x00\x00\x00\x00\x00\x00\x9d\x01\x2a\x01\x00\x01\x00", all},
		{"lossless webp", "image/webp", webp + "VP8L\x00\x00\x00\x00\x2f\x00\x00\x00\x00", all},
		{"wide webp", "image/webp", webp + "VP8X\x00\x00\x00\x00\x00\x00\x00\x00\x40\x1f\x00\x00\x00\x00", "openai gemini"},
		{"pdf", "application/pdf", "%PDF-1", all},
		{"false pdf", "application/pdf", "hello", ""},
		{"spreadsheet", "application/vnd.ms-excel", "x", "bedrock"},
		{"svg", "image/svg+xml", "<svg/>", ""},
		{"sound", "audio/wav", "RIFF", ""},
	} {
		media := mcpruntime.Media{MIMEType: c.mimeType, Data: []byte(c.data)}
		takers := slices.DeleteFunc(strings.Fields(all), func(name string) bool { return !named(t, name).Accepts(media) })
		if got := strings.Join(takers, " "); got != c.takers {
			t.Errorf("%s is taken by %q, want %q", c.name, got, c.takers)
		}
		if provider.Gemini(&provider.GeminiOptions{TextOnly: true}).Accepts(media) {
			t.Errorf("%s is taken as text", c.name)
		}
	}
}

func BenchmarkAdapt(b *testing.B) {
	const schema = `{"type":"object","properties":{"owner":{"type":"string","description":"Who owns it."},
		"state":{"anyOf":[{"enum":["open","closed"]},{"type":"null"}],"default":null},"page":{"type":"integer","minimum":1}},"required":["owner"]}`
	for _, name := range []string{"anthropic", "openai-strict", "gemini"} {
		for _, n := range []int{1000, 10_000} {
			d, tools := must(provider.Named(name)), slices.Repeat([]mcpruntime.Tool{{InputSchema: []byte(schema)}}, n)
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					d.Adapt(tools)
				}
			})
		}
	}
}
