package provider

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"regexp"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	typePNG  = "image/png"
	typeJPEG = "image/jpeg"
	typeGIF  = "image/gif"
	typeWebP = "image/webp"
	typePDF  = "application/pdf"
)

// mediaRules says which media a result may hold. The zero value allows none.
type mediaRules struct {
	// maxBytes holds the largest size of each type that is allowed.
	maxBytes map[string]int
	// maxSide is an image's greatest width or height. Zero means no limit.
	maxSide int
	// scaleTo is the longest side that an image keeps. Zero means any.
	scaleTo int
	// stillGIF says that a GIF may not be animated.
	stillGIF bool
	// hostImages are the other types that a host may put in its own messages.
	hostImages []string
	// request is what all the media of one request may come to.
	request load
}

// load is an amount of media. As a limit, a zero field means none.
type load struct{ attachments, documents, bytes int }

func loadOf(mimeType string, size int) load {
	if isImage(mimeType) {
		return load{attachments: 1, bytes: size}
	}
	return load{attachments: 1, documents: 1, bytes: size}
}

func (l load) plus(other load) load {
	return load{l.attachments + other.attachments, l.documents + other.documents, l.bytes + other.bytes}
}

func (l load) within(limit load) bool {
	fits := func(n, most int) bool { return most == 0 || n <= most }
	return fits(l.attachments, limit.attachments) && fits(l.documents, limit.documents) && fits(l.bytes, limit.bytes)
}

func imagesAndPDF(imageBytes, pdfBytes int) map[string]int {
	return map[string]int{typePNG: imageBytes, typeJPEG: imageBytes, typeGIF: imageBytes, typeWebP: imageBytes, typePDF: pdfBytes}
}

// unless returns the rules, or those that allow nothing.
func (m mediaRules) unless(textOnly bool) mediaRules {
	if textOnly {
		return mediaRules{}
	}
	return m
}

// Accepts reports whether the provider takes this media in a tool's result. It
// checks the type, the size, and that the bytes begin as that type does: a
// provider refuses every request whose history holds one bad image.
func (d *Dialect) Accepts(media mcpruntime.Media) bool {
	if len(media.Data) == 0 || len(media.Data) > d.media.maxBytes[media.MIMEType] {
		return false
	}
	if !isImage(media.MIMEType) {
		return media.MIMEType != typePDF || bytes.HasPrefix(media.Data, []byte("%PDF-")) && !encryptedPDF.Match(media.Data)
	}
	size, err := imageSize(media)
	return err == nil && min(size.Width, size.Height) > 0 &&
		(d.media.maxSide == 0 || max(size.Width, size.Height) <= d.media.maxSide)
}

// encryptedPDF matches the entry of a PDF's trailer that says that it is encrypted.
var encryptedPDF = regexp.MustCompile(`/Encrypt\s*(\d+\s+\d+\s+R|<<)`)

func isImage(mimeType string) bool { return strings.HasPrefix(mimeType, "image/") }

func imageSize(media mcpruntime.Media) (image.Config, error) {
	switch r := bytes.NewReader(media.Data); media.MIMEType {
	case typePNG:
		return png.DecodeConfig(r)
	case typeJPEG:
		return jpeg.DecodeConfig(r)
	case typeGIF:
		return gif.DecodeConfig(r)
	}
	return webpSize(media.Data)
}

// webpSize reads the first chunk of a WebP file, in each of its three forms.
func webpSize(data []byte) (image.Config, error) {
	if len(data) >= 25 && string(data[:4]) == "RIFF" && string(data[8:12]) == "WEBP" {
		var header [32]byte
		copy(header[:], data)
		at := func(i int) int64 { return int64(binary.LittleEndian.Uint32(header[i:])) }
		switch string(data[12:16]) {
		case "VP8 ":
			return image.Config{Width: int(at(26) & 0x3fff), Height: int(at(28) & 0x3fff)}, nil
		case "VP8L":
			return image.Config{Width: int(at(21)&0x3fff) + 1, Height: int(at(21)>>14&0x3fff) + 1}, nil
		case "VP8X":
			return image.Config{Width: int(at(24)&0xffffff) + 1, Height: int(at(27)&0xffffff) + 1}, nil
		}
	}
	return image.Config{}, errors.New("not a WebP image")
}

func dataURL(p part) string {
	return "data:" + p.mimeType + ";base64," + base64.StdEncoding.EncodeToString(p.data)
}
