package provider

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // for image.Decode

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A small file can claim a huge image, so these bound what is decoded: for one
// image, and for all those of one result.
const (
	maxPixels       = 8000 * 8000
	maxResultPixels = 4 * maxPixels
)

// Fit returns content whose images the provider takes in any request. One that
// is too wide or too heavy is scaled down, after a note that gives both sizes,
// and one that is damaged becomes a note. A Session does this to every result.
// Fit never changes its input.
func (d *Dialect) Fit(blocks []mcp.Content) []mcp.Content {
	fitted, pixels := slices.Clip(blocks), maxResultPixels
	for i, block := range blocks {
		at := i + len(fitted) - len(blocks)
		if instead := d.fitBlock(block, &pixels); instead != nil {
			fitted = slices.Concat(fitted[:at], instead, blocks[i+1:])
		}
	}
	return fitted
}

// fitBlock returns nil if the block can stay.
func (d *Dialect) fitBlock(block mcp.Content, pixels *int) []mcp.Content {
	_, data, ok := content.Media(block)
	if !ok {
		return nil
	}
	var instead []mcp.Content
	for _, p := range d.fitImage(data, pixels) {
		embedded, _ := block.(*mcp.EmbeddedResource)
		switch {
		case p.data == nil:
			instead = append(instead, &mcp.TextContent{Text: p.text})
		case embedded != nil:
			instead = append(instead, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: embedded.Resource.URI, MIMEType: p.mimeType, Blob: p.data}})
		default:
			instead = append(instead, &mcp.ImageContent{MIMEType: p.mimeType, Data: p.data})
		}
	}
	return instead
}

// fitImage returns what takes the place of an image. It returns nil if the image
// can stay, or is of no type that the provider takes. Pixels is how many may
// still be decoded.
func (d *Dialect) fitImage(data []byte, pixels *int) []part {
	media := mcpruntime.Media{MIMEType: http.DetectContentType(data), Data: data}
	if !isImage(media.MIMEType) || d.media.maxBytes[media.MIMEType] == 0 {
		return nil
	}
	decoded, err := decodeImage(media, pixels)
	if err != nil {
		return []part{leftOut(media.MIMEType, len(data), err.Error())}
	}
	if d.takesAsItIs(media) {
		return nil
	}

	was := decoded.Bounds().Size()
	for side := min(max(was.X, was.Y), cmp.Or(d.media.scaleTo, 8000)); ; side = side * 3 / 4 {
		decoded = shrink(decoded, side)
		p := d.encodeImage(decoded, media.MIMEType == typeJPEG)
		if now := decoded.Bounds().Size(); p.data != nil && now != was {
			return []part{{text: fmt.Sprintf("[The next image was scaled from %dx%d to %dx%d pixels.]", was.X, was.Y, now.X, now.Y)}, p}
		} else if p.data != nil {
			return []part{p}
		}
	}
}

// takesAsItIs reports whether an image's header and size suit every request.
func (d *Dialect) takesAsItIs(media mcpruntime.Media) bool {
	if !d.Accepts(media) {
		return false
	}
	const frame = "\x00\x21\xf9\x04" // the end of a GIF's block, then the control block of a later frame
	if d.media.stillGIF && media.MIMEType == typeGIF && bytes.Contains(media.Data, []byte(frame)) {
		return false
	}
	size, _ := imageSize(media)
	return d.media.scaleTo == 0 || max(size.Width, size.Height) <= d.media.scaleTo
}

// decodeImage words its errors for the model.
func decodeImage(media mcpruntime.Media, pixels *int) (image.Image, error) {
	errDamaged := errors.New("it cannot be decoded")
	size, _, err := image.DecodeConfig(bytes.NewReader(media.Data))
	if err != nil || min(size.Width, size.Height) <= 0 {
		return nil, errDamaged
	}
	if size.Width > min(*pixels, maxPixels)/size.Height {
		return nil, fmt.Errorf("%dx%d pixels are too many", size.Width, size.Height)
	}
	*pixels -= size.Width * size.Height
	decoded, _, err := image.Decode(bytes.NewReader(media.Data))
	if err != nil || decoded.Bounds().Empty() {
		return nil, errDamaged
	}
	return decoded, nil
}

// shrink scales an image until no side is longer than side. No step is by more
// than half, so that every pixel counts and small print stays legible.
func shrink(src image.Image, side int) image.Image {
	for {
		size := src.Bounds().Size()
		longest := max(size.X, size.Y)
		if longest <= side {
			return src
		}
		next := max(side, longest/2)
		scale := func(n int) int { return max(1, int(int64(n)*int64(next)/int64(longest))) }
		dst := image.NewRGBA(image.Rect(0, 0, scale(size.X), scale(size.Y)))
		draw.ApproxBiLinear.Scale(dst, dst.Bounds(), src, src.Bounds(), draw.Src, nil)
		src = dst
	}
}

// encodeImage prefers PNG, except for a photograph. The part has no data if
// neither form is light enough.
func (d *Dialect) encodeImage(img image.Image, photograph bool) part {
	var b bytes.Buffer
	if !photograph && png.Encode(&b, img) == nil && b.Len() <= d.media.maxBytes[typePNG] {
		return part{mimeType: typePNG, data: b.Bytes()}
	}
	opaque := image.NewRGBA(img.Bounds())
	draw.Draw(opaque, opaque.Bounds(), image.White, image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Bounds(), img, img.Bounds().Min, draw.Over)
	b.Reset()
	if jpeg.Encode(&b, opaque, &jpeg.Options{Quality: 85}) == nil && b.Len() <= d.media.maxBytes[typeJPEG] {
		return part{mimeType: typeJPEG, data: b.Bytes()}
	}
	return part{}
}

// leftOut is the note that stands for media.
func leftOut(mimeType string, size int, why string) part {
	return part{text: fmt.Sprintf("[Left out: %d bytes of %.100s, because %s.]", size, mimeType, why)}
}
