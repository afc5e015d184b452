package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// endGrace is how long requests may still run once the input has ended.
const endGrace = 3 * time.Second

// ServeStdio serves one client, whose messages are the lines of in. When in ends,
// requests get 3 seconds to finish, and then it ends the client's servers and
// returns nil. It returns an error if ctx ends, the Proxy closes, or a stream fails;
// a Read or Write that is under way then is left to return by itself.
func (p *Proxy) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(p.ctx, func() { stop(errClosed()) })()

	s := &stdioConn{proxy: p, peer: newPeer(), out: out, fail: stop}
	s.caller = &Caller{key: s.peer.id}
	defer p.conversations.closeCaller(s.caller.key)
	own := &outbox{write: s.write}
	defer own.refuseMore()
	s.peer.attach(own)

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := s.read(ctx, in); !errors.Is(err, io.EOF) {
			stop(fmt.Errorf("proxy: reading the input: %w", err))
		}
	}()
	if wait.For(ctx, ended) == nil {
		grace, cancel := context.WithTimeout(ctx, endGrace)
		defer cancel()
		_ = s.requests.Wait(grace)
	}
	err := context.Cause(ctx)
	stop(errCancelled)
	return err
}

// stdioConn is one client on stdio.
type stdioConn struct {
	proxy    *Proxy
	caller   *Caller
	peer     *peer
	requests wait.Counter // but for those that only listen
	fail     context.CancelCauseFunc

	mu  sync.Mutex
	out io.Writer
}

func (s *stdioConn) write(message []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.out.Write(append(message[:len(message):len(message)], '\n'))
	if err != nil {
		s.fail(fmt.Errorf("proxy: writing the output: %w", err))
	}
	return err
}

func (s *stdioConn) read(ctx context.Context, in io.Reader) error {
	limit := s.proxy.opts.Limits.MessageBytes
	for reader := bufio.NewReaderSize(in, 64<<10); ctx.Err() == nil; {
		line, err := readLine(reader, limit)
		if len(line) > limit {
			_ = s.write((&response{err: tooLarge(limit)}).encode())
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			s.receive(ctx, line)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// readLine reads a whole line, but keeps only a little more of it than limit.
func readLine(reader *bufio.Reader, limit int) (line []byte, _ error) {
	for {
		part, err := reader.ReadSlice('\n')
		if len(line) <= limit {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func tooLarge(limit int) *rpcError {
	return newError(jsonrpc.CodeInvalidRequest, "the message is larger than %d bytes", limit)
}

func (s *stdioConn) receive(ctx context.Context, line []byte) {
	messages, batch, refusal := parse(line)
	if refusal != nil {
		_ = s.write((&response{err: refusal}).encode())
		return
	}
	out := &outbox{write: s.write}
	serve := s.proxy.accept(ctx, origin{caller: s.caller, peer: s.peer, out: out}, messages)
	if serve == nil {
		return
	}
	respond := func() {
		responses := serve()
		out.close()
		if len(responses) > 0 {
			_ = s.write(encodeResponses(responses, batch))
		}
	}
	switch messages[0].method {
	case methodInitialize: // What follows it needs its Session.
		respond()
	case "subscriptions/listen":
		s.proxy.spawn(respond)
	default:
		s.requests.Add()
		s.proxy.spawn(func() {
			defer s.requests.Done()
			respond()
		})
	}
}
