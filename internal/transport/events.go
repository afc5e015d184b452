package transport

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	maxFieldName  = 16
	maxFieldValue = 4 << 10
	maxRetry      = time.Hour
)

// An eventParser reads server-sent events. It keeps the last id and the retry
// delay from one connection of a stream to the next.
type eventParser struct {
	lastID   string
	retry    time.Duration
	hasRetry bool

	data    collector
	hasData bool
	kind    string
	id      string // takes effect when its event is complete

	name, value []byte
	inValue     bool
	valueStart  bool // the next byte is the first after the colon
	firstLine   bool
	bareJSON    bool // a line was JSON, with no field name before it
}

func newEventParser(limit int) *eventParser { return &eventParser{data: collector{limit: limit}} }

// read hands each event that has data to emit, with its type, until emit returns
// false or src ends. It returns nil in the first case, and src's error otherwise.
func (p *eventParser) read(src *source, emit func(kind string, f frame) bool) error {
	*p = eventParser{lastID: p.lastID, id: p.lastID, retry: p.retry, hasRetry: p.hasRetry,
		data: collector{limit: p.data.limit}, firstLine: true}
	afterCR := false
	for b := src.next(); b != nil; b = src.next() {
		for len(b) > 0 {
			if afterCR && b[0] == '\n' {
				b, afterCR = b[1:], false
				continue
			}
			end := lineEnd(b)
			if p.feed(b[:end]) && !emit(p.kind, p.data.takeEarly()) {
				return nil
			}
			if afterCR = false; end == len(b) {
				break
			}
			b, afterCR = b[end+1:], b[end] == '\r'
			if !p.endLine(emit) {
				return nil
			}
		}
	}
	// The standard drops an event that lacks its blank line. Servers do end streams
	// that way, so it is kept if the stream ended cleanly and its JSON is whole.
	if errors.Is(src.err, io.EOF) && p.hasData {
		if p.inValue {
			p.endLine(emit)
		}
		f := p.data.take()
		if f.oversized || rawjson.Check(f.data, 0) == nil {
			if p.lastID = p.id; !emit(p.kind, f) {
				return nil
			}
		}
	}
	return src.err
}

// lineEnd returns the index of the first CR or LF, or len(b).
func lineEnd(b []byte) int {
	if i := bytes.IndexByte(b, '\n'); i >= 0 {
		b = b[:i]
	}
	if i := bytes.IndexByte(b, '\r'); i >= 0 {
		return i
	}
	return len(b)
}

// feed takes part of a line, and reports whether an oversized event has settled.
func (p *eventParser) feed(b []byte) (settled bool) {
	if !p.inValue {
		var name []byte
		name, b, p.inValue = bytes.Cut(b, []byte{':'})
		p.name = append(p.name, name[:min(len(name), maxFieldName-len(p.name))]...)
		if !p.inValue {
			return false
		}
		p.valueStart, settled = true, p.endName()
	}
	if p.valueStart && len(b) > 0 {
		b, p.valueStart = bytes.TrimPrefix(b, []byte{' '}), false
	}
	if string(p.name) == "data" {
		return p.data.add(b) || settled
	}
	p.value = append(p.value, b[:min(len(b), maxFieldValue+1-len(p.value))]...)
	return false
}

func (p *eventParser) endName() (settled bool) {
	if p.firstLine {
		p.name, p.firstLine = bytes.TrimPrefix(p.name, []byte(byteOrderMark)), false
	}
	if string(p.name) != "data" {
		p.bareJSON = p.bareJSON || bytes.HasPrefix(p.name, []byte{'{'})
		return false
	}
	if p.hasData {
		return p.data.add([]byte{'\n'})
	}
	p.hasData = true
	return false
}

// endLine reports false if emit did.
func (p *eventParser) endLine(emit func(string, frame) bool) bool {
	if !p.inValue {
		p.endName()
		if len(p.name) == 0 {
			return p.endEvent(emit)
		}
	}
	if len(p.value) <= maxFieldValue {
		switch string(p.name) {
		case "event":
			p.kind = string(p.value)
		case "id":
			// An id goes back to the server in a header, so it must be fit for one.
			if id := string(p.value); !strings.ContainsFunc(id, isControl) {
				p.id = id
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(p.value), 10, 32); err == nil {
				p.retry, p.hasRetry = min(time.Duration(ms)*time.Millisecond, maxRetry), true
			}
		}
	}
	p.name, p.value, p.inValue = p.name[:0], p.value[:0], false
	return true
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

func (p *eventParser) endEvent(emit func(string, frame) bool) bool {
	kind, f := p.kind, p.data.take()
	p.lastID, p.kind, p.hasData = p.id, "", false
	return len(f.data) == 0 || emit(kind, f)
}

func isMessageEvent(kind string) bool { return kind == "" || kind == "message" }
