package transport

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// A Tap is shown a connection's traffic, with its secrets still in it.
type Tap func(kind, text string)

// The kinds of traffic. The values are mcpruntime.TrafficKind's.
const (
	TapSent     = "sent"
	TapReceived = "received"
	TapStderr   = "stderr"
	TapHTTP     = "http"
)

// maxTappedStderrLine bounds a line of standard error that a Tap is shown.
const maxTappedStderrLine = 1 << 20

// frame shows none of an oversized frame, since the part that was kept may end
// within a secret, which would then not be recognized.
func (t Tap) frame(kind string, f frame) {
	switch {
	case t == nil:
	case f.oversized:
		t(kind, "[too long to show]")
	case len(bytes.TrimSpace(f.data)) > 0:
		t(kind, string(bytes.TrimRight(f.data, "\r\n")))
	}
}

// Sending shows a message that is about to be sent.
func (t Tap) Sending(out *Outgoing) { t.frame(TapSent, frame{data: out.Data}) }

// copyStderr copies a process's standard error to w, and shows each line.
func (t Tap) copyStderr(w io.Writer, stderr io.Reader) {
	if t != nil {
		_ = readLines(io.TeeReader(stderr, w), maxTappedStderrLine, new(atomic.Bool), func(f frame) { t.frame(TapStderr, f) })
		return
	}
	src := source{r: stderr}
	for p := src.next(); p != nil; p = src.next() {
		_, _ = w.Write(p)
	}
}

// response leaves out the URL and the other headers, which is where credentials go.
func (t Tap) response(req *http.Request, resp *http.Response) {
	if t != nil && resp != nil {
		t(TapHTTP, strings.TrimSpace(req.Method+" "+resp.Status+" "+resp.Header.Get("Content-Type")))
	}
}

// Watch returns a RoundTripper that shows each of next's responses.
func (t Tap) Watch(next http.RoundTripper) http.RoundTripper {
	if t == nil {
		return next
	}
	return &tappedRoundTripper{next, t}
}

type tappedRoundTripper struct {
	next http.RoundTripper
	tap  Tap
}

func (t *tappedRoundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	t.tap.response(req, resp)
	return resp, err
}
