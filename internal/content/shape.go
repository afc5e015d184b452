package content

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxBlocks is the most blocks that a result keeps before neighbouring
	// texts are joined, which leaves at most 2*maxMedia+1.
	maxBlocks = 64
	// maxMedia is the most images, sounds and files in one result.
	maxMedia = 20
)

// Options says what a model can take.
type Options struct {
	// MaxBytes is the budget for all the text, joined by newlines. Zero means
	// no limit.
	MaxBytes int
	// Accepts reports whether the model takes this media. Nil accepts all.
	Accepts func(mimeType string, data []byte) bool
	// Keep is called when text is cut, with all of it joined by newlines. It
	// returns a sentence that tells the model how to read the rest. It may be nil.
	Keep func(whole string) (hint string)
}

// Shape returns blocks as the model should get them: text that is not empty,
// and the images, sounds and binary resources that it accepts. It never changes
// its input, and returns it if nothing needs doing.
func Shape(blocks []mcp.Content, o Options) []mcp.Content {
	shaped, changed, media := blocks, false, 0
	for i, block := range blocks {
		next := plain(block)
		if mimeType, data, ok := Media(next); ok {
			switch {
			case len(data) == 0:
				next = mediaNote(next, "it is empty")
			case o.Accepts != nil && !o.Accepts(mimeType, data):
				next = mediaNote(next, "this model cannot take it")
			case media == maxMedia:
				next = mediaNote(next, "the result has too many attachments")
			default:
				media++
			}
		}
		if !changed && (next != block || next == nil) {
			shaped, changed = append(make([]mcp.Content, 0, len(blocks)), blocks[:i]...), true
		}
		if changed && next != nil {
			shaped = append(shaped, next)
		}
	}
	if len(shaped) > maxBlocks {
		shaped = joinNeighbours(shaped)
	}
	if o.MaxBytes > 0 && textSize(shaped) > o.MaxBytes {
		return cut(shaped, o)
	}
	return shaped
}

// Media returns the type and bytes of an image, a sound or a binary resource.
func Media(block mcp.Content) (mimeType string, data []byte, ok bool) {
	switch b := block.(type) {
	case *mcp.ImageContent:
		return b.MIMEType, b.Data, true
	case *mcp.AudioContent:
		return b.MIMEType, b.Data, true
	case *mcp.EmbeddedResource:
		if b.Resource != nil && b.Resource.Blob != nil {
			return b.Resource.MIMEType, b.Resource.Blob, true
		}
	}
	return "", nil, false
}

// plain returns a block as text or as truly labelled media, or nil if it says nothing.
func plain(block mcp.Content) mcp.Content {
	switch b := block.(type) {
	case nil:
	case *mcp.TextContent:
		if b != nil && b.Text != "" {
			return b
		}
	case *mcp.ImageContent:
		if b == nil {
			break
		}
		if actual := trueType(b.MIMEType, b.Data); actual != b.MIMEType {
			corrected := *b
			corrected.MIMEType = actual
			return &corrected
		}
		return b
	case *mcp.AudioContent:
		if b != nil {
			return b
		}
	case *mcp.ResourceLink:
		if b != nil {
			return &mcp.TextContent{Text: linkText(b)}
		}
	case *mcp.EmbeddedResource:
		if b != nil && b.Resource != nil {
			return plainResource(b)
		}
	default:
		return note("a block of type %T does not belong in a tool's result", block)
	}
	return nil
}

func plainResource(b *mcp.EmbeddedResource) mcp.Content {
	r := *b.Resource
	if len(r.Blob) > 0 {
		r.MIMEType = trueType(r.MIMEType, r.Blob)
	}
	switch {
	case len(r.Blob) == 0:
	case isText(r.MIMEType) && utf8.Valid(r.Blob):
		// As text it reaches every model, and counts against the budget.
		r.Text += string(r.Blob)
	case r.MIMEType == b.Resource.MIMEType:
		return b
	default:
		return &mcp.EmbeddedResource{Resource: &r, Meta: b.Meta, Annotations: b.Annotations}
	}
	return &mcp.TextContent{Text: "[Resource " + r.URI + bracketed(r.MIMEType) + "]\n" + r.Text}
}

func linkText(link *mcp.ResourceLink) string {
	text := "[Resource link: "
	if link.Name != "" {
		text += link.Name + " "
	}
	if link.Title != "" && link.Title != link.Name {
		text += `"` + link.Title + `" `
	}
	text += "<" + link.URI + ">" + bracketed(link.MIMEType)
	if link.Size != nil {
		text += fmt.Sprintf(", %d bytes", *link.Size)
	}
	if link.Description != "" {
		text += ": " + link.Description
	}
	return text + "]"
}

func bracketed(s string) string {
	if s == "" {
		return ""
	}
	return " (" + s + ")"
}

// trueType returns the type that the bytes prove for an image, a PDF or unlabelled
// text, else the declared one in lower case and without parameters.
func trueType(declared string, data []byte) string {
	declared, _, _ = strings.Cut(declared, ";")
	declared = strings.ToLower(strings.TrimSpace(declared))
	unknown := declared == "" || declared == "application/octet-stream"
	if !unknown && !strings.HasPrefix(declared, "image/") {
		return declared
	}
	switch sniffed := http.DetectContentType(data); {
	case strings.HasPrefix(sniffed, "image/"), sniffed == "application/pdf":
		return sniffed
	case strings.HasPrefix(sniffed, "text/") && bytes.Contains(data[:min(len(data), 512)], []byte("<svg")):
		return "image/svg+xml"
	case declared == "" && strings.HasPrefix(sniffed, "text/") && len(data) > 0 && utf8.Valid(data):
		return "text/plain"
	case declared == "":
		return "application/octet-stream"
	}
	return declared
}

func isText(mimeType string) bool {
	family, subtype, _ := strings.Cut(mimeType, "/")
	if i := strings.LastIndexByte(subtype, '+'); i >= 0 {
		subtype = subtype[i+1:]
	}
	switch subtype {
	case "json", "x-ndjson", "xml", "yaml", "x-yaml", "toml", "javascript", "sql":
		return family == "application" || family == "text"
	}
	return family == "text"
}

// note is the text that stands for something that the model does not get.
func note(format string, args ...any) *mcp.TextContent {
	return &mcp.TextContent{Text: "[Left out: " + fmt.Sprintf(format, args...) + ".]"}
}

func mediaNote(block mcp.Content, reason string) mcp.Content {
	mimeType, data, _ := Media(block)
	where := ""
	if r, ok := block.(*mcp.EmbeddedResource); ok {
		where = fmt.Sprintf(" at %.300s", r.Resource.URI)
	}
	if mimeType == "" {
		mimeType = "an unknown type"
	}
	return note("%d bytes of %.100s%s, because %s", len(data), mimeType, where, reason)
}

// joinNeighbours makes one block of each run of text blocks.
func joinNeighbours(blocks []mcp.Content) []mcp.Content {
	var joined []mcp.Content
	start := 0
	for i := 0; i <= len(blocks); i++ {
		if i < len(blocks) {
			if _, ok := blocks[i].(*mcp.TextContent); ok {
				continue
			}
		}
		if start < i {
			joined = append(joined, &mcp.TextContent{Text: joinText(blocks[start:i])})
		}
		if i < len(blocks) {
			joined = append(joined, blocks[i])
		}
		start = i + 1
	}
	return joined
}
