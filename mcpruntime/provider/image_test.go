package provider_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// describe gives the text of content, and the format and size of its images.
func describe(content []mcp.Content) string {
	var words []string
	for _, block := range content {
		switch b := block.(type) {
		case *mcp.TextContent:
			words = append(words, b.Text)
		case *mcp.ImageContent:
			size, format, _ := image.DecodeConfig(bytes.NewReader(b.Data))
			words = append(words, fmt.Sprintf("%s %dx%d", format, size.Width, size.Height))
		case *mcp.EmbeddedResource:
			words = append(words, b.Resource.URI, describe([]mcp.Content{picture(b.Resource.Blob)}))
		}
	}
	return strings.Join(words, " ")
}

func TestFit(t *testing.T) {
	noise := image.NewNRGBA64(image.Rect(0, 0, 700, 700))
	must(rand.NewChaCha8([32]byte{}).Read(noise.Pix))
	webp := must(base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA=="))

	for _, c := range []struct {
		dialect string
		block   mcp.Content
		want    string
	}{
		{"anthropic", picture(pngOf(2000)), "png 2000x1"},
		{"anthropic", picture(webp), "webp 1x1"},
		{"anthropic", picture(asPNG(gray(9000, 90))), "[The next image was scaled from 9000x90 to 2000x19 pixels.] png 2000x19"},
		{"bedrock", picture(asJPEG(gray(40, 4000))), "[The next image was scaled from 40x4000 to 20x2000 pixels.] jpeg 20x2000"},
		{"bedrock", picture(asPNG(noise)), "jpeg 700x700"},
		{"bedrock", &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "u:i", Blob: pngOf(2001)}}, "pixels.] u:i png 2000x1"},
		{"openai", picture(pngOf(9000)), "png 9000x1"},
		{"openai", picture(animatedGIF()), "png 2x2"},
		{"anthropic", picture(animatedGIF()), "gif 2x2"},
		{"gemini", picture(pngOf(300)[:50]), "[Left out: 50 bytes of image/png, because it cannot be decoded.]"},
		{"openai", picture(claiming(30_000)), "because 30000x30000 pixels are too many.]"},
	} {
		given := []mcp.Content{&mcp.TextContent{Text: "<"}, c.block, &mcp.TextContent{Text: ">"}}
		kept := slices.Clone(given)
		if got := describe(named(t, c.dialect).Fit(given)); !strings.HasPrefix(got, "< ") || !strings.HasSuffix(got, " "+c.want+" >") || !slices.Equal(given, kept) {
			t.Errorf("%s: got %q, want %q", c.dialect, got, c.want)
		}
	}
}

func TestScalingKeepsThinLines(t *testing.T) {
	lined := image.NewGray(image.Rect(0, 0, 8000, 4))
	for i := 0; i < len(lined.Pix); i += 4 {
		lined.Pix[i] = 0xff
	}
	scaled, _, err := image.Decode(bytes.NewReader(provider.Anthropic(nil).Fit([]mcp.Content{picture(asPNG(lined))})[1].(*mcp.ImageContent).Data))
	if err != nil {
		t.Fatal(err)
	}
	if red, _, _, _ := scaled.At(1000, 0).RGBA(); red>>8 < 0x3e || red>>8 > 0x41 {
		t.Errorf("one white pixel in four became %#x", red>>8)
	}
}

func TestASessionScalesWhatItWouldOtherwiseLeaveOut(t *testing.T) {
	s, _ := open(t, provider.Bedrock(nil))
	must(0, s.SetTools([]mcpruntime.HostTool{{Name: "shot", ReadOnly: true, Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return result("", picture(pngOf(9000))), nil
	})}}))
	res := must(s.CallTool(t.Context(), &mcpruntime.Call{Name: "shot"}))
	if !strings.HasSuffix(describe(res.Content), "png 2000x1") || describe(res.Full) != "png 9000x1" {
		t.Errorf("the model gets %q, and the host %q", describe(res.Content), describe(res.Full))
	}
}

func TestOneResultCannotHaveEndlessPixelsDecoded(t *testing.T) {
	got := describe(provider.Gemini(nil).Fit(slices.Repeat([]mcp.Content{picture(claiming(8000))}, 5)))
	if strings.Count(got, "cannot be decoded") != 4 || strings.Count(got, "too many") != 1 {
		t.Errorf("got %s", got)
	}
}

// claiming returns a tiny PNG whose header says that it is a large square.
func claiming(side uint64) []byte {
	data := pngOf(1)
	binary.BigEndian.PutUint64(data[16:], side<<32|side)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}
