package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// server answers protocol 2026-07-28 from prepared bytes, so that nearly all of
// a measured time is the client's.
type server struct {
	lists    [2][]byte
	listings atomic.Uint32
	small    []byte
	big      map[string]func() []byte // by MiB
}

func newServer(tools int) *server {
	big := func(mib int) func() []byte { return sync.OnceValue(func() []byte { return textResult(bigText(mib)) }) }
	return &server{
		lists: [2][]byte{toolList(tools, 0), toolList(tools, 1)},
		small: textResult(smallText),
		big:   map[string]func() []byte{"1": big(1), "10": big(10)},
	}
}

// answer returns a response in three parts, or nil for a notification.
func (s *server) answer(request []byte) (head, body, tail []byte) {
	var id, method, params json.RawMessage
	for key, value := range rawjson.Members(request) {
		switch key {
		case "id":
			id = value
		case "method":
			method = value
		case "params":
			params = value
		}
	}
	member := "result"
	switch string(method) {
	case `"server/discover"`:
		body = []byte(`{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}`)
	case `"tools/list"`:
		body = s.lists[s.listings.Add(1)%2]
	case `"tools/call"`:
		body = s.small
		if big := s.big[string(rawjson.Get(params, "arguments", "mib"))]; big != nil {
			body = big()
		}
	default:
		member, body = "error", []byte(`{"code":-32601,"message":"Method not found"}`)
	}
	if id == nil {
		return nil, nil, nil
	}
	return []byte(`{"jsonrpc":"2.0","id":` + string(id) + `,"` + member + `":`), body, []byte("}\n")
}

func (s *server) serve(transport string) error {
	if transport == "http" {
		return s.serveHTTP()
	}
	in, out := bufio.NewReaderSize(os.Stdin, 64<<10), bufio.NewWriterSize(os.Stdout, 64<<10)
	for {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		head, body, tail := s.answer(line)
		for _, part := range [][]byte{head, body, tail} {
			_, _ = out.Write(part) // Flush reports the error.
		}
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}

// serveHTTP prints its URL, and serves until its input ends.
func (s *server) serveHTTP() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	web := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = web.Close()
	}()
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := io.ReadAll(r.Body)
	if err != nil || r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	head, body, tail := s.answer(bytes.TrimSpace(request))
	if head == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(head)+len(body)+len(tail)))
	for _, part := range [][]byte{head, body, tail} {
		_, _ = w.Write(part) // The client reports a lost reply.
	}
}

// endpoint says how to reach the server: by starting it, or at a URL.
type endpoint struct {
	command string
	args    []string
	url     string
	stop    func()
}

func newEndpoint(transport string, tools int) (*endpoint, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	e := &endpoint{command: self, args: []string{"-serve", transport, "-tools", strconv.Itoa(tools)}, stop: func() {}}
	if transport != "http" {
		return e, nil
	}
	_, out, stop, err := e.start()
	if err != nil {
		return nil, err
	}
	line, err := out.ReadString('\n')
	if err != nil {
		stop()
		return nil, err
	}
	e.url, e.stop = strings.TrimSpace(line), stop
	return e, nil
}

func (e *endpoint) start() (io.Writer, *bufio.Reader, func(), error) {
	cmd := exec.Command(e.command, e.args...)
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, nil, err
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	return in, bufio.NewReaderSize(out, 64<<10), func() { _ = in.Close(); _ = cmd.Wait() }, err
}
