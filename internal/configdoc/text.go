package configdoc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const bom = "\uFEFF"

// Encoding is how a file's text was stored. The zero Encoding is plain UTF-8.
type Encoding struct {
	// width is the size of a code unit in UTF-16 and UTF-32, and 0 in UTF-8.
	width     int
	bigEndian bool
	// marks counts byte-order marks: a tool may add one to a file that has one.
	marks int
}

// Decode returns a file's text without its byte-order mark. It reads UTF-8,
// UTF-16 and UTF-32. Encode gives the same bytes back.
func Decode(data []byte) (string, Encoding, error) {
	enc := sniff(data)
	if len(data) > MaxBytes {
		return "", enc, &Error{1, fmt.Sprintf("the file is larger than %d MiB", MaxBytes>>20)}
	}
	text, ok := enc.decode(data)
	if !ok {
		return "", enc, &Error{indexLines(text).at(len(text)), "the text is not valid UTF-8 or UTF-16; save the file as UTF-8"}
	}
	for strings.HasPrefix(text, bom) {
		text = text[len(bom):]
		enc.marks++
	}
	return text, enc, nil
}

// sniff goes by the byte-order mark, else by the zero bytes of a first character
// that is ASCII.
func sniff(data []byte) Encoding {
	switch {
	case len(data) < 2:
		return Encoding{}
	case len(data) >= 4 && data[0] == 0 && data[1] == 0:
		return Encoding{width: 4, bigEndian: true}
	case len(data) >= 4 && data[2] == 0 && data[3] == 0:
		return Encoding{width: 4}
	case data[0] == 0 || bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return Encoding{width: 2, bigEndian: true}
	case data[1] == 0 || bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return Encoding{width: 2}
	}
	return Encoding{}
}

// decode returns the text up to the first invalid sequence, and whether that is
// all of it.
func (e Encoding) decode(data []byte) (string, bool) {
	if e.width == 0 && utf8.Valid(data) {
		return string(data), true
	}
	var text strings.Builder
	for len(data) > 0 {
		r, size := e.next(data)
		if size == 0 || !utf8.ValidRune(r) {
			return text.String(), false
		}
		text.WriteRune(r)
		data = data[size:]
	}
	return text.String(), true
}

// next returns the first character and its size, which is 0 if it is invalid.
func (e Encoding) next(data []byte) (rune, int) {
	switch {
	case e.width == 0:
		if r, size := utf8.DecodeRune(data); r != utf8.RuneError || size > 1 {
			return r, size
		}
		return 0, 0
	case len(data) < e.width:
		return 0, 0
	case e.width == 4:
		return rune(e.order().Uint32(data)), 4
	}
	r := rune(e.order().Uint16(data))
	if utf16.IsSurrogate(r) && len(data) >= 4 {
		if pair := utf16.DecodeRune(r, rune(e.order().Uint16(data[2:]))); pair != utf8.RuneError {
			return pair, 4
		}
	}
	return r, 2
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

func (e Encoding) order() byteOrder {
	if e.bigEndian {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// Encode stores text the way the decoded file was stored.
func (e Encoding) Encode(text string) []byte {
	text = strings.Repeat(bom, e.marks) + text
	var data []byte
	switch e.width {
	case 2:
		for _, unit := range utf16.Encode([]rune(text)) {
			data = e.order().AppendUint16(data, unit)
		}
	case 4:
		for _, r := range text {
			data = e.order().AppendUint32(data, uint32(r))
		}
	default:
		data = []byte(text)
	}
	return data
}

// pasted explains a syntax error at the start of rest that comes of copying from
// a page or a chat. It returns "" for any other.
func pasted(rest string) string {
	switch r, size := utf8.DecodeRuneInString(rest); {
	case strings.HasPrefix(rest, "```"):
		return "a Markdown code fence was pasted in; delete the ``` lines"
	case strings.ContainsRune("‘’“”", r):
		return fmt.Sprintf(`unexpected %c; use straight double quotes (")`, r)
	case r == '\u00a0':
		return "unexpected no-break space; replace it with a plain one"
	case size > 1:
		return fmt.Sprintf("unexpected character %U", r)
	}
	return ""
}

// newline returns the line ending that the text uses first.
func newline(text string) string {
	i := strings.IndexAny(text, "\r\n")
	switch {
	case i < 0 || text[i] == '\n':
		return "\n"
	case strings.HasPrefix(text[i:], "\r\n"):
		return "\r\n"
	}
	return "\r"
}

// lineStart returns the offset of the line that holds offset.
func lineStart(text string, offset int) int {
	return strings.LastIndexAny(text[:offset], "\r\n") + 1
}

// trimNewline removes one line ending from the end of text.
func trimNewline(text string) string {
	return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
}

func blank(s string) bool { return strings.Trim(s, whitespace) == "" }

const whitespace = " \t\r\n"
