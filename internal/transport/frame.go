package transport

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
)

const (
	maxReadBuffer = 64 << 10
	// smallPart is the size up to which pieces are merged, so that a server which
	// writes a byte at a time costs no more memory than one that does not.
	smallPart = 4 << 10

	byteOrderMark = "\xef\xbb\xbf"
)

// A frame is one line, event or body. Its receiver owns the bytes.
type frame struct {
	// data is the whole frame, or only its start if it is oversized.
	data      []byte
	oversized bool
	heads     []head // of an oversized frame
}

// A collector gathers one frame at a time from pieces. Past the limit it drops
// what it has and only skims.
type collector struct {
	limit int

	parts [][]byte
	last  []byte
	size  int
	skim  *skimmer
	taken bool // the oversized frame was handed over before its end
}

// add copies p. It reports true, once, when the frame is oversized and the rest
// of it can tell nothing more, so that its call need not wait for the end.
func (c *collector) add(p []byte) (settled bool) {
	if c.skim == nil && c.size+len(p) <= c.limit {
		if len(c.last) >= smallPart && len(p) > 0 {
			c.parts, c.last = append(c.parts, c.last), nil
		}
		c.last = append(c.last, p...)
		c.size += len(p)
		return false
	}
	if c.skim == nil {
		c.skim = new(skimmer)
		var start []byte
		for _, part := range append(c.parts, c.last, p) {
			c.skim.write(part)
			start = append(start, part[:min(len(part), excerptBytes+redactMargin-len(start))]...)
		}
		c.parts, c.last = nil, start
	} else {
		c.skim.write(p)
	}
	return c.skim.settled() && !c.taken
}

// takeEarly returns an oversized frame whose end has not come yet.
func (c *collector) takeEarly() frame {
	c.taken = true
	return frame{data: c.last, oversized: true, heads: c.skim.heads}
}

// take returns the frame, which is empty if it was taken early, and starts anew.
func (c *collector) take() frame {
	f := frame{data: c.last}
	switch {
	case c.taken:
		f = frame{}
	case c.skim != nil:
		f = c.takeEarly()
	case len(c.parts) > 0:
		f.data = bytes.Join(append(c.parts, c.last), nil)
	}
	*c = collector{limit: c.limit}
	return f
}

// A source reads a stream in pieces, with a buffer that grows only when the
// stream fills it.
type source struct {
	r    io.Reader
	buf  []byte
	full bool
	err  error
}

// next returns a piece that is valid until the next call, or nil once err is set.
func (s *source) next() []byte {
	for s.err == nil {
		if s.buf == nil || s.full && len(s.buf) < maxReadBuffer {
			s.buf = make([]byte, max(1<<10, 8*len(s.buf)))
		}
		var n int
		n, s.err = s.r.Read(s.buf)
		if s.full = n == len(s.buf); n > 0 {
			return s.buf[:n]
		}
	}
	return nil
}

// readLines hands each line of r to emit, and returns the error that ended r.
// It keeps midLine set while what it has read ends as a JSON object does.
func readLines(r io.Reader, limit int, midLine *atomic.Bool, emit func(frame)) error {
	src, line := source{r: r}, collector{limit: limit}
	for p := src.next(); p != nil; p = src.next() {
		open := bytes.HasSuffix(bytes.TrimRight(p, "\x00\r "), []byte{'}'})
		for ended := true; ended && len(p) > 0; {
			var piece []byte
			piece, p, ended = bytes.Cut(p, []byte{'\n'})
			if line.add(piece) {
				emit(line.takeEarly())
			}
			if ended {
				emit(line.take())
			}
		}
		if open != midLine.Load() {
			midLine.Store(open)
		}
	}
	emit(line.take())
	return src.err
}

// readBody reads all of r as one frame, and stops as soon as it is oversized.
// length is the size that r is said to have, or -1.
func readBody(r io.Reader, length int64, limit int) (frame, error) {
	// A declared length is believed only so far before any of it has arrived.
	const trusted = 4 << 20
	if length > int64(limit) {
		return frame{oversized: true}, nil
	}
	if length > 0 && length <= trusted {
		data := make([]byte, length)
		_, err := io.ReadFull(r, data)
		return frame{data: data}, err
	}
	src, body := source{r: r}, collector{limit: limit}
	for p := src.next(); p != nil; p = src.next() {
		if body.add(p); body.skim != nil {
			return frame{oversized: true}, nil
		}
	}
	if !errors.Is(src.err, io.EOF) {
		return frame{}, src.err
	}
	return body.take(), nil
}
