package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// dialFloor returns the least that a client could do: no handshake, no checks
// and no ids, relying on the server to answer in order. It decodes the same text
// and the same names.
func dialFloor(_ context.Context, e *endpoint) (*contender, error) {
	exchange, stop, err := floorTransport(e)
	if err != nil {
		return nil, err
	}
	return &contender{
		call: func(_ context.Context, tool, arguments string) (string, error) {
			reply, err := exchange(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + "}}\n")
			for block := range rawjson.Elements(rawjson.Get(reply, "result", "content")) {
				text, _ := rawjson.String(rawjson.Get(block, "text"))
				return text, err
			}
			return "", err
		},
		list: func(context.Context) (int, error) {
			reply, err := exchange(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}` + "\n")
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

func floorTransport(e *endpoint) (exchange func(string) ([]byte, error), stop func(), err error) {
	if e.url != "" {
		web := tunedHTTP()
		return func(request string) ([]byte, error) { return post(web, e.url, request) }, web.CloseIdleConnections, nil
	}
	in, out, stop, err := e.start()
	return (&floorPipe{in: in, out: out}).exchange, stop, err
}

func post(web *http.Client, url, request string) ([]byte, error) {
	resp, err := web.Post(url, "application/json", bytes.NewReader([]byte(request)))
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

// floorPipe lets each caller read one reply. Callers at once all ask the same
// thing, so it does not matter whose.
type floorPipe struct {
	in      io.Writer
	readers sync.Mutex
	out     *bufio.Reader
}

func (p *floorPipe) exchange(request string) ([]byte, error) {
	if _, err := io.WriteString(p.in, request); err != nil {
		return nil, err
	}
	p.readers.Lock()
	defer p.readers.Unlock()
	return p.out.ReadBytes('\n')
}
