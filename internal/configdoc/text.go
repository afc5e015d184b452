package configdoc

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dimchansky/utfbom"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// charsets leave a byte-order mark in the text, as U+FEFF.
var charsets = map[utfbom.Encoding]encoding.Encoding{
	utfbom.Unknown:           unicode.UTF8,
	utfbom.UTF8:              unicode.UTF8,
	utfbom.UTF16BigEndian:    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	utfbom.UTF16LittleEndian: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	utfbom.UTF32BigEndian:    utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
	utfbom.UTF32LittleEndian: utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM),
}

// Encoding is how a file's text was stored. The zero Encoding is plain UTF-8.
type Encoding struct {
	charset utfbom.Encoding
	// mark is the byte-order mark, as text.
	mark string
}

// Decode returns a file's text without its byte-order mark. The mark alone says
// whether it is UTF-16 or UTF-32; a file with none is UTF-8. Encode gives the
// same bytes back.
func Decode(data []byte) (string, Encoding, error) {
	if len(data) > MaxBytes {
		return "", Encoding{}, tooLarge(MaxBytes)
	}
	_, charset := utfbom.Skip(bytes.NewReader(data))
	decoded, err := charsets[charset].NewDecoder().Bytes(data)
	text := strings.TrimLeft(string(decoded), "\uFEFF")
	enc := Encoding{charset, string(decoded[:len(decoded)-len(text)])}
	// A decoder replaces what it cannot read, which would change a password unnoticed.
	if err != nil || strings.Contains(text, "\x00") || !bytes.Equal(enc.Encode(text), data) {
		line := indexLines(text).at(strings.IndexAny(text, "\x00\uFFFD"))
		return "", enc, &Error{line, "the text is not UTF-8, nor UTF-16 or UTF-32 with a byte-order mark; save the file as UTF-8"}
	}
	return text, enc, nil
}

// Encode stores text the way the decoded file was stored.
func (e Encoding) Encode(text string) []byte {
	data, _ := charsets[e.charset].NewEncoder().Bytes([]byte(e.mark + text)) // Each of them can hold any text.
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
