package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const floorMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
	`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`

// dialFloor returns the least that a real client could do. It numbers its requests,
// sends the protocol's _meta and headers, and matches replies by id on a reading
// goroutine. It has no handshake, timeouts or checks, and decodes the same text
// and the same names.
func dialFloor(_ context.Context, e *endpoint) (*contender, error) {
	send, stop, err := floorTransport(e)
	if err != nil {
		return nil, err
	}
	var lastID atomic.Int64
	exchange := func(method, name, params string) ([]byte, error) {
		id := strconv.FormatInt(lastID.Add(1), 10)
		return send(&floorRequest{id, method, name, []byte(`{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":{` + params + floorMeta + "}}\n")})
	}
	return &contender{
		call: func(_ context.Context, tool, arguments string) (string, error) {
			reply, err := exchange("tools/call", tool, `"name":"`+tool+`","arguments":`+arguments+",")
			for block := range rawjson.Elements(rawjson.Get(reply, "result", "content")) {
				return rawjson.StringAt(block, "text"), err
			}
			return "", err
		},
		list: func(context.Context) (int, error) {
			reply, err := exchange("tools/list", "", "")
			var tools [][2]string
			for tool := range rawjson.Elements(rawjson.Get(reply, "result", "tools")) {
				var fields [2]string
				for key, value := range rawjson.Members(tool) {
					switch key {
					case "name":
						fields[0], _ = rawjson.String(value)
					case "description":
						fields[1], _ = rawjson.String(value)
					}
				}
				tools = append(tools, fields)
			}
			return len(tools), err
		},
		close: stop,
	}, nil
}

type floorRequest struct {
	id, method, name string
	message          []byte
}

func floorTransport(e *endpoint) (send func(*floorRequest) ([]byte, error), stop func(), err error) {
	if e.url != "" {
		web := tunedHTTP()
		return func(r *floorRequest) ([]byte, error) { return post(web, e.url, r) }, web.CloseIdleConnections, nil
	}
	in, out, stop, err := e.start()
	if err != nil {
		return nil, nil, err
	}
	p := &floorPipe{in: in, ended: make(chan struct{}), waiting: map[string]chan []byte{}}
	go p.read(out)
	return p.send, stop, nil
}

func post(web *http.Client, url string, r *floorRequest) ([]byte, error) {
	req, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(r.message))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {r.method}, "Mcp-Name": {r.name},
	}
	resp, err := web.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.ContentLength < 0 {
		return nil, errors.New("the reply has no length")
	}
	reply := make([]byte, resp.ContentLength)
	_, err = io.ReadFull(resp.Body, reply)
	return reply, err
}

type floorPipe struct {
	in    io.Writer
	ended chan struct{}

	mu      sync.Mutex
	waiting map[string]chan []byte
}

func (p *floorPipe) send(r *floorRequest) ([]byte, error) {
	reply := make(chan []byte, 1)
	p.mu.Lock()
	p.waiting[r.id] = reply
	p.mu.Unlock()
	if _, err := p.in.Write(r.message); err != nil {
		return nil, err
	}
	select {
	case line := <-reply:
		return line, nil
	case <-p.ended:
		return nil, io.ErrUnexpectedEOF
	}
}

func (p *floorPipe) read(out *bufio.Reader) {
	defer close(p.ended)
	for {
		line, err := out.ReadBytes('\n')
		if err != nil {
			return
		}
		for key, id := range rawjson.Members(line) {
			if key == "id" {
				p.deliver(string(id), line)
				break
			}
		}
	}
}

func (p *floorPipe) deliver(id string, line []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reply, ok := p.waiting[id]; ok {
		delete(p.waiting, id)
		reply <- line
	}
}
