package mcpruntime

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// shape fits a result to the model: its media, and its text budget.
func (s *Session) shape(res *Result, budget int) {
	if slices.ContainsFunc(res.Content, isNilBlock) {
		res.Content = slices.DeleteFunc(slices.Clone(res.Content), isNilBlock)
	}
	if len(res.Content) == 0 {
		res.Content = content.WithStructured(nil, res.Structured)
	}
	if res.Err != nil && !slices.ContainsFunc(res.Content, hasText) {
		res.Content = append(slices.Clip(res.Content), &mcp.TextContent{Text: res.Err.Error()})
	}
	options := content.Options{MaxBytes: budget, Keep: func(whole string) string { return s.keepPages(whole, budget) }}
	if dialect := s.opts.Dialect; dialect != nil {
		options.Accepts = func(mimeType string, data []byte) (accepted bool) {
			_ = callHost(s.m.logger, "the Dialect", func() error {
				accepted = dialect.Accepts(Media{MIMEType: mimeType, Data: data})
				return nil
			})
			return accepted
		}
	}
	res.Full, res.Content = res.Content, content.Shape(res.Content, options)
}

// isNilBlock finds what a hook or a host tool may leave in its content.
func isNilBlock(block mcp.Content) bool {
	v := reflect.ValueOf(block)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

func hasText(block mcp.Content) bool {
	t, ok := block.(*mcp.TextContent)
	return ok && t.Text != ""
}

// pageStore holds the whole text of results that were cut, oldest first.
type pageStore struct {
	texts  []pagedText
	bytes  int
	serial int
}

type pagedText struct {
	id, text string
	budget   int
}

// keepPages stores a text for the paging tool, and returns how to read it.
func (s *Session) keepPages(whole string, budget int) string {
	s.mu.Lock()
	p := &s.pages
	p.serial++
	// The nonce keeps an id from an earlier run from naming other text.
	id, first := "r"+strconv.Itoa(p.serial)+"-"+s.nonce, p.serial == 1
	p.texts = append(p.texts, pagedText{id, whole, budget})
	p.bytes += len(whole)
	for len(p.texts) > 1 && p.bytes > s.m.limits.PagedBytes {
		p.bytes -= len(p.texts[0].text)
		p.texts = slices.Delete(p.texts, 0, 1)
	}
	s.mu.Unlock()
	if first {
		s.catalogMayHaveChanged()
	}
	return fmt.Sprintf("To read them, call %s with id %q and an offset.", PageToolName, id)
}

func pageEntry() *entry {
	return hostEntry(PageToolName, "Reads the part of a long tool result that was left out.",
		json.RawMessage(`{"type":"object","properties":{`+
			`"id":{"type":"string","description":"The id given where the result was cut."},`+
			`"offset":{"type":"integer","description":"The byte at which to start."}},"required":["id","offset"]}`), true)
}

// runPage is the paging tool.
func (s *Session) runPage(_ context.Context, call *Call) (*Result, error) {
	id, offset := stringAt(call.Arguments, "id"), intAt(call.Arguments, "offset")
	var kept pagedText
	s.mu.Lock()
	if i := slices.IndexFunc(s.pages.texts, func(p pagedText) bool { return p.id == id }); i >= 0 {
		kept = s.pages.texts[i]
	}
	s.mu.Unlock()
	switch {
	case kept.id == "":
		return failure(failf(ErrNotFound, "no result with id %q is kept; call the tool that gave it again", termtext.Clip(id, 64))), nil
	case offset < 0 || offset >= len(kept.text):
		return failure(failf(ErrInvalidArguments, "offset must be from 0 to %d", len(kept.text)-1)), nil
	}

	const footerRoom = 64
	text, next := content.Page(kept.text, offset, max(min(kept.budget, s.opts.MaxResultBytes)-footerRoom, 1))
	footer := "[The end.]"
	if next > 0 {
		footer = fmt.Sprintf("[Continues at offset %d of %d.]", next, len(kept.text))
	}
	return &Result{Content: []mcp.Content{&mcp.TextContent{Text: text}, &mcp.TextContent{Text: footer}}}, nil
}
