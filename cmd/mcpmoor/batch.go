package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxInputBytes bounds a line of batch, the arguments that call reads, and the reading of a config file.
const maxInputBytes = 256 << 20

// byteOrderMark is what Windows programs put before UTF-8.
const byteOrderMark = "\ufeff"

var errInputTooLong = fmt.Errorf("the input is longer than %d MiB", maxInputBytes>>20)

// request is an input line of the batch protocol.
type request struct {
	Op string `json:"op"`

	Query *string `json:"query"`
	Limit int     `json:"limit"`

	Name      string          `json:"name"`
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"` // any value: the Session judges it
	Answers   []answerJSON    `json:"answers"`
	Pause     bool            `json:"pause"`
	ID        json.RawMessage `json:"id"` // any value: a caller may number its other requests
}

// pausedID is for resume.
func (r *request) pausedID() string { return decoded[string](r.ID) }

type statesJSON struct {
	Servers []stateJSON `json:"servers"`
}

type failureJSON struct {
	Error errorJSON `json:"error"`
}

func (a *app) batch(ctx context.Context, _ []string) error {
	cfg, err := a.load(ctx, nil)
	if err != nil {
		return err
	}
	a.suggestServers(cfg)
	h, err := a.open(ctx, cfg, scripted())
	if err != nil {
		return err
	}
	defer h.close()

	input := bufio.NewReaderSize(a.stdin, 64<<10)
	for {
		line, err := interruptibly(ctx, func() ([]byte, error) { return readLine(input, maxInputBytes) })
		var req *request
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil:
			req, err = parseRequest(line)
		case !errors.Is(err, errInputTooLong):
			return fmt.Errorf("cannot read the input: %w", err)
		}
		var reply any
		if err != nil {
			reply = failureJSON{errorJSON{"bad_request", err.Error()}}
		} else if reply, err = h.answer(ctx, req); err != nil {
			// An interrupt ends the run when this is written.
			reply = failureJSON{errorJSON{mcpruntime.ErrorKind(err), err.Error()}}
		}
		if err := a.printJSON(reply); err != nil {
			return err
		}
	}
}

// readLine returns the next line without its newline, which the last may lack.
// A line of more than limit bytes is skipped, with errInputTooLong.
func readLine(r *bufio.Reader, limit int) ([]byte, error) {
	var line []byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		if size = min(size+len(part), limit+1); size <= limit {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
			return nil, err
		case size > limit:
			return nil, errInputTooLong
		}
		return line, nil
	}
}

// parseRequest returns a request that answer can serve. It ignores unknown members.
func parseRequest(line []byte) (*request, error) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
	if !utf8.Valid(line) {
		return nil, errors.New("the line is not UTF-8")
	}
	if !bytes.HasPrefix(line, []byte("{")) {
		return nil, errors.New("the line is not a JSON object")
	}
	var req request
	if err := json.Unmarshal(line, &req); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%q has the wrong type", mismatch.Field)
		}
		return nil, fmt.Errorf("the line is not JSON: %w", err)
	}
	if err := req.validate(); err != nil {
		return nil, err
	}
	return &req, nil
}

func (r *request) validate() error {
	switch r.Op {
	case "tools", "status":
	case "search":
		if r.Query == nil {
			return errors.New(`search needs "query"`)
		}
	case "call":
		byName := r.Name != "" && r.Server == "" && r.Tool == ""
		byServer := r.Name == "" && r.Server != "" && r.Tool != ""
		if !byName && !byServer {
			return errors.New(`call needs either "name", or "server" and "tool"`)
		}
		return r.validateAnswers()
	case "resume":
		if r.pausedID() == "" {
			return errors.New(`resume needs "id", a string`)
		}
		return r.validateAnswers()
	default:
		return errors.New(`"op" must be tools, search, status, call or resume`)
	}
	return nil
}

func (r *request) validateAnswers() error {
	for i, answer := range r.Answers {
		if answer.Action != elicitation.Accept && answer.Action != elicitation.Decline && answer.Action != elicitation.Cancel {
			return fmt.Errorf(`the "action" of answer %d must be accept, decline or cancel`, i+1)
		}
	}
	return nil
}

// answer returns the output line for a valid request.
func (h *host) answer(ctx context.Context, req *request) (any, error) {
	switch req.Op {
	case "tools":
		catalog, err := h.Catalog(ctx)
		if err != nil {
			return nil, err
		}
		return catalogJSON{toolsJSON(catalog.All()), h.problems(catalog.Problems())}, nil
	case "search":
		tools, err := h.Search(ctx, *req.Query, req.Limit)
		return foundJSON{toolsJSON(tools)}, err
	case "status":
		states := statesJSON{Servers: []stateJSON{}}
		for _, status := range h.Status() {
			states.Servers = append(states.Servers, h.stateOf(status))
		}
		return states, nil
	case "resume":
		return h.resume(ctx, req)
	}
	call := &mcpruntime.Call{Name: req.Name, Server: req.Server, Tool: req.Tool, Arguments: req.Arguments, Pause: req.Pause, Prompter: h.questions}
	if text := new(string); json.Unmarshal(req.Arguments, text) == nil && strings.TrimSpace(*text) == "" {
		call.Arguments = nil // A line of JSON has no other way to spell a model's blank arguments.
	}
	_, result, err := h.callTool(ctx, call, scripted(req.Answers...))
	return result, err
}
