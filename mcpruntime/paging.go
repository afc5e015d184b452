package mcpruntime

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// shapeResult fits a result to the model: its media, and its text budget. Text
// that is cut is kept for the paging tool.
func shapeResult(s *Session, res *Result, budget int) {
	if slices.ContainsFunc(res.Content, isNilBlock) {
		res.Content = slices.DeleteFunc(slices.Clone(res.Content), isNilBlock)
	}
	if len(res.Content) == 0 {
		res.Content = content.WithStructured(nil, res.Structured)
	}
	if res.Err != nil && !slices.ContainsFunc(res.Content, hasText) {
		res.Content = append(slices.Clip(res.Content), &mcp.TextContent{Text: res.Err.Error()})
	}
	dialect := s.catalog.snapshot().Dialect()
	res.Full, res.Content = res.Content, content.Shape(fitMedia(s, dialect, res.Content), shapeOptions(s, dialect, budget))
}

// shapeMessages is Session.ShapeMessages.
func shapeMessages(s *Session, messages []*mcp.PromptMessage) []*mcp.PromptMessage {
	dialect := s.Dialect()
	messages = slices.DeleteFunc(slices.Clone(messages), func(m *mcp.PromptMessage) bool { return m == nil || isNilBlock(m.Content) })
	fit := func(blocks []mcp.Content) []mcp.Content { return fitMedia(s, dialect, blocks) }
	return content.ShapeMessages(messages, fit, shapeOptions(s, dialect, s.opts.MaxResultBytes))
}

func fitMedia(s *Session, dialect Dialect, blocks []mcp.Content) []mcp.Content {
	if fitter, ok := dialect.(MediaFitter); ok {
		if fitted, err := callback.Value(s.guard, "the Dialect", func() ([]mcp.Content, error) { return fitter.Fit(blocks), nil }); err == nil {
			return fitted
		}
	}
	return blocks
}

func shapeOptions(s *Session, dialect Dialect, budget int) content.Options {
	options := content.Options{MaxBytes: budget, Keep: func(whole string) string { return pageTool{s}.keep(whole, budget) }}
	if dialect != nil {
		options.Accepts = func(mimeType string, data []byte) (accepted bool) {
			_ = s.guard.Run("the Dialect", func() error {
				accepted = dialect.Accepts(Media{MIMEType: mimeType, Data: data})
				return nil
			})
			return accepted
		}
	}
	return options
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

// pageStore holds the whole text of results that were cut.
type pageStore struct {
	mu     sync.Mutex
	texts  []pagedText // oldest first
	bytes  int
	serial int
}

type pagedText struct {
	id, text string
	budget   int
}

// add stores a text, dropping older ones to stay within maxBytes. The nonce keeps
// an id from an earlier run of the conversation from naming other text.
func (p *pageStore) add(text string, budget, maxBytes int, nonce string) (id string, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serial++
	id = "r" + strconv.Itoa(p.serial) + "-" + nonce
	p.texts = append(p.texts, pagedText{id, text, budget})
	p.bytes += len(text)
	for len(p.texts) > 1 && p.bytes > maxBytes {
		p.bytes -= len(p.texts[0].text)
		p.texts = slices.Delete(p.texts, 0, 1)
	}
	return id, p.serial == 1
}

func (p *pageStore) get(id string) (pagedText, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.texts, func(t pagedText) bool { return t.id == id }); i >= 0 {
		return p.texts[i], true
	}
	return pagedText{}, false
}

// used reports whether a result has ever been cut.
func (p *pageStore) used() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.serial > 0
}

func (p *pageStore) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.texts, p.bytes = nil, 0
}

// pageTool reads the text that was cut from a long result.
type pageTool struct{ s *Session }

func pageEntry() *entry {
	return hostEntry(PageToolName, "Reads the part of a long tool result that was left out.",
		json.RawMessage(`{"type":"object","properties":{`+
			`"id":{"type":"string","description":"The id given where the result was cut."},`+
			`"offset":{"type":"integer","description":"The byte at which to start."}},"required":["id","offset"]}`), true)
}

// keep stores a text, and returns how to read it.
func (t pageTool) keep(whole string, budget int) string {
	s := t.s
	id, first := s.pages.add(whole, budget, s.m.limits.PagedBytes, s.nonce)
	if first {
		s.catalog.invalidate()
	}
	return fmt.Sprintf("To read them, call %s with id %q and an offset.", PageToolName, id)
}

func (t pageTool) CallTool(_ context.Context, call *Call) (*Result, error) {
	id, offset := rawjson.StringAt(call.Arguments, "id"), rawjson.IntAt(call.Arguments, "offset")
	kept, ok := t.s.pages.get(id)
	switch {
	case !ok:
		return failure(errkind.Errorf(ErrNotFound, "no result with id %q is kept; call the tool that gave it again", termtext.Clip(id, 64))), nil
	case offset < 0 || offset >= len(kept.text):
		return failure(errkind.Errorf(ErrInvalidArguments, "offset must be from 0 to %d", len(kept.text)-1)), nil
	}
	const footerRoom = 64
	text, next := content.Page(kept.text, offset, max(min(kept.budget, t.s.opts.MaxResultBytes)-footerRoom, 1))
	footer := "[The end.]"
	if next > 0 {
		footer = fmt.Sprintf("[Continues at offset %d of %d.]", next, len(kept.text))
	}
	return &Result{Content: []mcp.Content{&mcp.TextContent{Text: text}, &mcp.TextContent{Text: footer}}}, nil
}
