package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// site returns the port of a web server, as ":PORT", and its count of requests.
func (l *lab) site() (string, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "page")
	}))
	l.Cleanup(server.Close)
	return server.URL[strings.LastIndex(server.URL, ":"):], requests
}

func TestTheNetworkIsClosedButForTheList(t *testing.T) {
	l := newLab(t)
	open, _ := l.site()
	closed, requests := l.site()
	p := l.start(&policy{AllowedDomains: []string{"*.a.test", "127.0.0.1" + open}, DeniedDomains: []string{"bad.a.test"}})
	l.contains(p.can("fetch", "http://www.a.test"+open), "page")
	p.can("fetch", "http://127.0.0.1"+open)
	for address, advice := range map[string]string{
		"b.test" + open:       `add "b.test` + open + `" to sandbox.network.allowedDomains`,
		"bad.a.test" + open:   "sandbox.network.deniedDomains",
		"www.a.test" + closed: `add "127.0.0.1` + closed + `"`,
	} {
		l.contains(p.cannot("fetch", "http://"+address), "403", advice)
		refusal := <-l.refused
		l.contains(refusal.Address+" "+refusal.Advice, address+" ", advice)
	}
	if requests.Load() != 0 {
		t.Error("a refused request arrived")
	}
	p.stopped("fetch", "http://127.0.0.1"+closed)
	p.stopped("tcp", "127.0.0.1"+open, "127.0.0.1"+closed)
	l.start(&policy{}).stopped("fetch", "http://127.0.0.1"+open)
}

func TestNoDatagramGetsOut(t *testing.T) {
	l := newLab(t)
	listener, err := net.ListenPacket("udp", "127.0.0.1:0")
	l.must(err)
	defer listener.Close()
	l.start(&policy{}).try("udp", listener.LocalAddr().String())
	_, err = listener.WriteTo([]byte("m"), listener.LocalAddr())
	l.must(err)
	l.start(nil).can("udp", listener.LocalAddr().String())
	for _, want := range "mx" {
		got := make([]byte, 1)
		if _, _, err := listener.ReadFrom(got); err != nil || rune(got[0]) != want {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	}
}

func TestTheHostsUnixSocketsAreOutOfReach(t *testing.T) {
	for _, maxLandlock := range []int{0, 2} {
		l := newLab(t)
		l.maxLandlock = maxLandlock
		p := l.start(&policy{AllowWrite: []string{"out"}})
		streams, datagrams := []string{l.path("me/app/agent"), l.path("me/app/out/agent"), "@" + l.root}, l.path("me/app/out/log")
		listen := func(listener io.Closer, err error) {
			l.must(err)
			t.Cleanup(func() { listener.Close() })
		}
		for _, path := range streams {
			listen(net.Listen("unix", path))
		}
		listen(net.ListenPacket("unixgram", datagrams))
		p.can("sh", "test -S agent")
		p.stopped("unix", streams...)
		p.stopped("datagram", datagrams)
		if p.try("listen", "/tmp/own").Did { // The kernel can tell its own from the host's.
			p.can("unix", "/tmp/own")
		}
	}
}
