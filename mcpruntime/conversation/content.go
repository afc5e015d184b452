package conversation

import (
	"errors"
	"net/url"
	"strings"
)

// PartType says what a part of a message holds.
type PartType string

// The types of part.
const (
	PartText  PartType = "text"
	PartImage PartType = "image"
	PartFile  PartType = "file"
)

// A Part is one piece of a message. A text has only Text. An image or a file
// has exactly one of URL, FileID and Data. Fields that do not apply are empty.
type Part struct {
	Type PartType `json:"type"`
	Text string   `json:"text,omitempty"`
	// URL is http or https, or for an image also a data URL. The Server never
	// fetches it: an Agent that does must guard its own network.
	URL string `json:"url,omitempty"`
	// FileID names an upload. The Agent checks that it is the caller's.
	FileID string `json:"fileId,omitempty"`
	// Detail is "low", "high" or "auto" for an image, and may be empty.
	Detail string `json:"detail,omitempty"`
	// Data is a file's bytes, which are base64 on the wire.
	Data []byte `json:"data,omitempty"`
	// Name is a file's name, without a directory. It may be empty.
	Name string `json:"name,omitempty"`
}

func (p *Part) check() error {
	sources := 0
	for _, present := range []bool{p.URL != "", p.FileID != "", p.Data != nil} {
		if present {
			sources++
		}
	}
	switch {
	case p.Type == PartText && (p.Text == "" || sources > 0 || p.Detail != "" || p.Name != ""):
		return errors.New("a text takes a non-empty text and nothing else")
	case p.Type == PartImage && (sources != 1 || p.Data != nil || p.Text != "" || p.Name != ""):
		return errors.New("an image takes either url or fileId, and optionally detail")
	case p.Type == PartFile && (sources != 1 || p.Text != "" || p.Detail != ""):
		return errors.New("a file takes exactly one of url, fileId and data, and optionally a name")
	case p.Name == "." || p.Name == ".." || strings.ContainsAny(p.Name, "/\\\x00"):
		return errors.New("a file's name must not be a path")
	case p.URL == "" || p.Type == PartImage && strings.HasPrefix(p.URL, "data:image/"):
		return nil
	}
	if u, err := url.Parse(p.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("url must be http or https, or for an image a data:image/ URL")
	}
	return nil
}
