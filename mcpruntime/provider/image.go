package provider

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // for image.Decode

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A small file can claim a huge image, so these bound what is decoded: for one
// image, for all those of one result, and for several images at once.
const (
	maxPixels         = 8000 * 8000
	maxResultPixels   = 4 * maxPixels
	maxParallelPixels = maxPixels / 8
)

// Fit returns content whose images the provider takes in any request. One that
// is too wide or too heavy is scaled down, after a note that gives both sizes,
// and one that is damaged becomes a note. A Session does this to every result.
// Fit never changes its input.
func (d *Dialect) Fit(blocks []mcp.Content) []mcp.Content {
	var fitted []mcp.Content
	pixels, copied := maxResultPixels, 0
	for i, block := range blocks {
		if instead := d.fitBlock(block, &pixels); instead != nil {
			fitted, copied = append(append(fitted, blocks[copied:i]...), instead...), i+1
		}
	}
	if fitted == nil {
		return blocks
	}
	return append(fitted, blocks[copied:]...)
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
	damaged := []part{leftOut(media.MIMEType, len(data), "it cannot be decoded")}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case err != nil || min(size.Width, size.Height) <= 0:
		return damaged
	case size.Width > min(*pixels, maxPixels)/size.Height:
		return []part{leftOut(media.MIMEType, len(data), fmt.Sprintf("%dx%d pixels are too many", size.Width, size.Height))}
	case size.Width*size.Height > maxParallelPixels:
		d.largeImage.Lock()
		defer d.largeImage.Unlock()
	}
	*pixels -= size.Width * size.Height
	decoded, _, err := image.Decode(bytes.NewReader(data))
	if err != nil || decoded.Bounds().Empty() {
		return damaged
	}
	if d.takesAsItIs(media) {
		return nil
	}
	return d.rewriteImage(decoded, media.MIMEType == typeJPEG)
}

// rewriteImage makes an image ever smaller, until the provider takes it.
func (d *Dialect) rewriteImage(decoded image.Image, photograph bool) []part {
	was := decoded.Bounds().Size()
	for side := min(max(was.X, was.Y), cmp.Or(d.media.scaleTo, 8000)); ; side = side * 3 / 4 {
		decoded = shrink(decoded, side)
		p := d.encodeImage(decoded, photograph)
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
