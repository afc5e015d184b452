package provider

import (
	"encoding/base64"
	"net/http"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// attachment is media in a transcript.
type attachment struct {
	*node
	parent *node // the message or result that holds it
	fresh  bool  // the model has not answered since it was added
}

// attachmentsIn returns a transcript's media, oldest first.
func attachmentsIn(messages []*node) []attachment {
	var found []attachment
	fresh := true
	for _, m := range slices.Backward(messages) {
		fresh = fresh && !m.byModel()
		for _, child := range slices.Backward(m.children) {
			for _, media := range slices.Backward(child.all(kindMedia)) {
				parent := child
				if media == child {
					parent = m
				}
				found = append(found, attachment{media, parent, fresh})
			}
		}
	}
	slices.Reverse(found)
	return found
}

func (a attachment) size() int { return len(a.base64) / 4 * 3 }

// fitAttachments holds each attachment, and all of them together, to what a
// request may have.
func (d *Dialect) fitAttachments(messages []*node) {
	var total load
	for _, a := range attachmentsIn(messages) {
		if instead := d.mendAttachment(a); instead != nil {
			d.replaceAttachment(a, instead...)
		}
	}
	all := attachmentsIn(messages)
	for _, a := range all {
		total = total.plus(loadOf(a.mimeType, a.size()))
	}
	if total.within(d.media.request) {
		return
	}

	// Dropping media ends the provider's prompt cache there. Making room for half
	// a request at once keeps that rare.
	full := d.media.request
	half := load{(full.attachments + 1) / 2, (full.documents + 1) / 2, full.bytes / 2}
	var kept load
	for _, a := range slices.Backward(all) {
		if more := kept.plus(loadOf(a.mimeType, a.size())); more.within(half) || a.fresh && more.within(full) {
			kept = more
		} else {
			d.replaceAttachment(a, leftOut(a.mimeType, a.size(), "the conversation has too many attachments"))
		}
	}
}

// mendAttachment returns nil if the attachment can stay. An image is judged by its
// header, since this runs before every request. Other media may be the host's
// own, of a type that results never hold, and stays unless the model takes none.
func (d *Dialect) mendAttachment(a attachment) []part {
	refused := []part{leftOut(a.mimeType, a.size(), "this model cannot take it")}
	if d.media.maxBytes == nil {
		return refused
	}
	if !isImage(a.mimeType) || a.base64 == "" {
		return nil
	}
	data, err := base64.StdEncoding.DecodeString(a.base64)
	media := mcpruntime.Media{MIMEType: http.DetectContentType(data), Data: data}
	switch {
	case err != nil:
		return refused
	case d.takesAsItIs(media) && media.MIMEType == a.mimeType:
		return nil
	case d.takesAsItIs(media):
		return []part{{mimeType: media.MIMEType, data: data}}
	case slices.Contains(d.media.hostImages, a.mimeType):
		return nil
	}
	if fitted := d.fitImage(data, new(maxPixels)); fitted != nil {
		return fitted
	}
	return refused
}

func (d *Dialect) replaceAttachment(a attachment, parts ...part) {
	blocks := make([]*node, len(parts))
	for i, p := range parts {
		blocks[i] = newBlock(d.wire, p)
	}
	a.parent.replace(a.node, blocks...)
}
