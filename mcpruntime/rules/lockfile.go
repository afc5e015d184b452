package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf16"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const lockFormat = 1

var (
	errNewerLock = errors.New("it was written by a newer version of mcpmoor")
	errNotALock  = errors.New(`it is not a lock file: it has no "lockVersion"`)
)

type lockFile struct {
	Version int                       `json:"lockVersion"`
	Servers map[string]lockFileServer `json:"servers"`
}

type lockFileServer struct {
	Instructions string                     `json:"instructions,omitempty"`
	Tools        map[string]json.RawMessage `json:"tools"`
}

// ReadLock reads a lock file. A missing one is an error that matches [os.ErrNotExist].
func ReadLock(path string) (*Lock, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the lock file: %w", err)
	}
	lock, err := ParseLock(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return lock, nil
}

// ParseLock reads the content of a lock file, such as one that is embedded in a
// program. It refuses a newer format.
func ParseLock(data []byte) (*Lock, error) {
	data, _, err := transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("the lock file is empty")
	case !bytes.Contains(data, []byte(`"lockVersion"`)):
		return nil, errNotALock
	}
	var file lockFile
	err = json.Unmarshal(data, &file)
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w; mend the lock file, or write it again", 1+bytes.Count(data[:fault.Offset], []byte("\n")), err)
	}
	// The version is read alone: a newer format's other members may not decode.
	switch version := rawjson.IntAt(data, "lockVersion"); {
	case version > lockFormat:
		return nil, errNewerLock
	case version < 1:
		return nil, errNotALock
	case err != nil:
		return nil, fmt.Errorf("the lock file is damaged: %w", err)
	}
	servers := make(map[string]lockedServer, len(file.Servers))
	for name, stored := range file.Servers {
		servers[name] = lockedServer{instructions: stored.Instructions, tools: make(map[string]string, len(stored.Tools))}
		for tool, definition := range stored.Tools {
			servers[name].tools[tool] = stableJSON(definition)
		}
	}
	return newLock(servers), nil
}

// WriteFile replaces the file at path with the lock, as indented JSON with
// sorted keys and with invisible characters escaped. The same lock always gives
// the same bytes. A newer lock, or a file that is no lock, is left as it is.
func (l *Lock) WriteFile(path string) error {
	if _, err := ReadLock(path); errors.Is(err, errNewerLock) || errors.Is(err, errNotALock) {
		return fmt.Errorf("%w, so it is not replaced", err)
	}
	file := lockFile{Version: lockFormat, Servers: map[string]lockFileServer{}}
	for name, server := range l.servers {
		file.Servers[name] = lockFileServer{Instructions: server.instructions, Tools: map[string]json.RawMessage{}}
		for tool, definition := range server.tools {
			file.Servers[name].Tools[tool] = json.RawMessage(definition)
		}
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(file); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // A lock that is a link stays one.
	}
	return atomicfile.Write(path, []byte(escapeInvisible(out.String())), 0o644)
}

// stableJSON spells a definition the same way whatever its spacing, escapes and
// key order. One that repeats a key keeps all its text, since the model may be
// shown the value that a parser would drop; so does one that is too large to sort.
func stableJSON(definition json.RawMessage) string {
	var compact bytes.Buffer
	if json.Compact(&compact, definition) != nil {
		return string(rawjson.Quote(string(definition)))
	}
	text := compact.Bytes()
	if _, repeats := rawjson.DuplicateKey(text); !repeats && len(text) <= rawjson.CanonicalLimit {
		text = rawjson.Canonical(text)
	}
	return escapeInvisible(string(text))
}

// escapeInvisible gives JSON escapes to the characters that a reviewer could
// not see, and a model would: all that show as nothing or as a space, apart from
// the space and the newline.
func escapeInvisible(text string) string {
	const blankBraille = '\u2800'
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if r == '\n' || ' ' <= r && r <= '~' ||
			unicode.IsPrint(r) && r != blankBraille && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
