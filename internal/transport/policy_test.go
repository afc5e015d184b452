package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"2": 2 * time.Second, "0.5": time.Second / 2, "1e30": maxRetryAfter, "-1": 0, "NaN": 0, "soon": 0,
		"Thu, 01 Jan 2026 00:01:00 GMT": time.Minute, "Wed, 31 Dec 2025 00:00:00 GMT": 0,
	} {
		if got := parseRetryAfter(value, now); got != want {
			t.Errorf("%q: got %v, want %v", value, got, want)
		}
	}
}

func TestResolveKeepsToTheOrigin(t *testing.T) {
	base, _ := url.Parse("https://a.test/mcp")
	for ref, want := range map[string]bool{
		"/x?y": true, "x": true, "https://A.test:443/x": true,
		"": false, "http://a.test/x": false, "https://a.test:444": false, "//b.test": false,
		"https://a.test@b.test": false, "https://a.test.b.test": false, "file:///x": false, "https:x": false,
	} {
		if _, err := (&origin{url: base}).resolve(base, ref, "redirect"); (err == nil) != want {
			t.Errorf("%q: %v", ref, err)
		}
	}
}

func TestMaybeSent(t *testing.T) {
	for _, tc := range []struct {
		stage int32
		err   error
		want  bool
	}{
		{stageUnknown, io.EOF, true},
		{stageUnknown, &net.OpError{Op: "dial", Err: io.EOF}, false},
		{stageDialing, io.EOF, false},
		{stageConnected, io.EOF, true},
		{stageConnected, errors.New("http: server closed idle connection"), false},
		{stageAnswered, &net.OpError{Op: "dial", Err: io.EOF}, true},
	} {
		var w requestTrace
		if w.stage.Store(tc.stage); w.maybeSent(tc.err) != tc.want {
			t.Errorf("stage %d, %v: want %t", tc.stage, tc.err, tc.want)
		}
	}
}

func TestSecretAcrossACutIsRedacted(t *testing.T) {
	opts := Options{Redact: func(s string) string { return strings.ReplaceAll(s, "s3cr3t", "*") }}
	if got := opts.excerpt([]byte(strings.Repeat("x", excerptBytes-3) + "s3cr3t and more")); strings.Contains(got, "s3") {
		t.Errorf("excerpt = %s", got)
	}
	end := tail{size: 6}
	Tap(nil).copyStderr(&end, strings.NewReader(strings.Repeat("x", 1<<20)+"s3cr3t.."))
	if got := end.text(opts.Redact); got != "xxx*.." {
		t.Errorf("tail = %s", got)
	}
}

type ignoreAll struct{}

func (ignoreAll) Receive(Message, *Outgoing) {}
func (ignoreAll) Ended(*Error)               {}
func (ignoreAll) Misframed(_, _ string)      {}
func (ignoreAll) Stream(StreamEvent)         {}

// script answers with one event stream after another, and records when.
type script struct {
	streams []string
	times   []time.Time
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	s.times = append(s.times, time.Now())
	body := s.streams[min(len(s.times), len(s.streams))-1]
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}},
		Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (s *script) gaps() (gaps []time.Duration) {
	for i := range s.times[1:] {
		gaps = append(gaps, s.times[i+1].Sub(s.times[i]))
	}
	return gaps
}

func TestResumptionWaitsAsTheServerAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := &script{streams: []string{"id: 1\nretry: 500\n\n", "", "retry: 2000\n\n", `data: {"id":1,"result":1}`}}
		s, _ := NewStreamable("http://127.0.0.1", rt, quiet())
		defer s.Close()
		if err := s.Send(context.Background(), &Outgoing{ID: 1, Data: []byte("{}")}); err != nil {
			t.Fatal(err)
		}
		if want := []time.Duration{time.Second / 2, time.Second / 2, 2 * time.Second}; !slices.Equal(rt.gaps(), want) {
			t.Errorf("gaps = %v, want %v", rt.gaps(), want)
		}
	})
}

func TestGetStreamBacksOffAndNeverStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := &script{streams: []string{""}}
		s, _ := NewStreamable("http://127.0.0.1", rt, quiet())
		s.OpenStream(t.Context())
		time.Sleep(time.Hour)
		s.Close()
		if gaps := rt.gaps(); gaps[0] > 2*firstReconnect || slices.Max(gaps) > 2*maxReconnect || len(gaps) < 110 || len(gaps) > 170 {
			t.Errorf("%d gaps, from %v to %v", len(gaps), gaps[0], slices.Max(gaps))
		}
	})
}

func TestStalledPipe(t *testing.T) {
	r, w := io.Pipe()
	var group Group
	p := newPipeWriter(w, &group)
	first, second := &Outgoing{Data: []byte("first\n")}, &Outgoing{Data: []byte("second\n")}
	p.write(first)
	p.write(second)
	for range 10_000 {
		out := &Outgoing{Data: []byte("withdrawn\n")}
		if p.write(out); !out.Withdraw() {
			t.Fatal("a queued message could not be withdrawn")
		}
	}
	if len(p.queue) > 10 {
		t.Errorf("the queue holds %d messages", len(p.queue))
	}
	got := make([]byte, len("first\nsec"))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != "first\nsec" {
		t.Errorf("read %q, %v", got, err)
	}
	r.Close()
	<-p.broken
	if first.Withdraw() || !second.Withdraw() {
		t.Error("want the whole message to count as sent, and the cut one not")
	}
	group.Close(time.Minute)
}
