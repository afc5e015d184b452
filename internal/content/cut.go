package content

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// textSize is the length of joinText(blocks).
func textSize(blocks []mcp.Content) int {
	size := 0
	for _, block := range blocks {
		if t, ok := block.(*mcp.TextContent); ok {
			size += len(t.Text) + 1
		}
	}
	return max(0, size-1)
}

// joinText joins the text blocks by newlines. It does not copy a single one.
func joinText(blocks []mcp.Content) string {
	var texts []string
	for _, block := range blocks {
		if t, ok := block.(*mcp.TextContent); ok {
			texts = append(texts, t.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// cut replaces the middle of the text with a mark. Media keeps its place.
func cut(blocks []mcp.Content, o Options) []mcp.Content {
	whole, hint := joinText(blocks), ""
	if o.Keep != nil {
		hint = o.Keep(whole)
	}
	from, to, mark := gap(whole, hint, o.MaxBytes)

	out := make([]mcp.Content, 0, len(blocks))
	start := 0
	for _, block := range blocks {
		t, ok := block.(*mcp.TextContent)
		if !ok {
			out = append(out, block)
			continue
		}
		end := start + len(t.Text)
		if end < from || start > max(from, to-1) {
			out = append(out, block)
		} else {
			// A builder copies, so the kept pieces do not hold the whole in memory.
			var kept strings.Builder
			head, tail := whole[min(start, from):from], whole[to:max(to, end)]
			kept.Grow(len(head) + len(mark) + len(tail))
			kept.WriteString(head)
			kept.WriteString(mark)
			kept.WriteString(tail)
			mark = ""
			if kept.Len() > 0 {
				out = append(out, &mcp.TextContent{Text: kept.String(), Meta: t.Meta, Annotations: t.Annotations})
			}
		}
		start = end + 1
	}
	return out
}

// gap chooses the bytes to leave out, and the fullest mark that the budget has
// room for.
func gap(whole, hint string, budget int) (from, to int, mark string) {
	if hint != "" {
		hint = " " + hint
	}
	marks := []func(from, to int) string{
		func(from, to int) string {
			return fmt.Sprintf("\n[Cut: bytes %d to %d of %d are left out.%s]\n", from, to, len(whole), hint)
		},
		func(from, to int) string { return fmt.Sprintf("[Cut: %d to %d]", from, to) },
		func(int, int) string { return "..."[:min(3, budget)] },
	}
	for _, write := range marks {
		// One byte is for the newline between the blocks on either side of the gap.
		room := budget - len(write(len(whole), len(whole))) - 1
		if room < 0 {
			continue
		}
		from, to = floor(whole, room-room/2), ceil(whole, len(whole)-room/2)
		return from, to, write(from, to)
	}
	return 0, len(whole), marks[2](0, 0)
}

// floor and ceil move an offset to a character boundary. In text that is not
// UTF-8 they give up after the length of the longest character.
func floor(s string, i int) int {
	for j := i; j >= 0 && j > i-utf8.UTFMax; j-- {
		if j == len(s) || utf8.RuneStart(s[j]) {
			return j
		}
	}
	return i
}

func ceil(s string, i int) int {
	for j := i; j < i+utf8.UTFMax; j++ {
		if j == len(s) || utf8.RuneStart(s[j]) {
			return j
		}
	}
	return i
}

// Page returns at most maxBytes of whole, from the character that holds offset,
// and the offset of the next page, which is zero at the end. A page has at least
// one character, however small maxBytes is. It shares no memory with whole.
func Page(whole string, offset, maxBytes int) (text string, next int) {
	if offset >= len(whole) {
		return "", 0
	}
	from := floor(whole, max(0, offset))
	if maxBytes >= len(whole)-from {
		return strings.Clone(whole[from:]), 0
	}
	_, first := utf8.DecodeRuneInString(whole[from:])
	next = max(floor(whole, from+max(0, maxBytes)), from+first, offset+1)
	text = strings.Clone(whole[from:next])
	if next == len(whole) {
		next = 0
	}
	return text, next
}
