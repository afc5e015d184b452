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

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// endGrace is how long requests may still run once the input has ended.
const endGrace = 3 * time.Second

// stdioConn is one client on stdio, which is a caller of its own.
type stdioConn struct {
	dispatcher *dispatcher
	caller     caller
	peer       *peer
	requests   wait.Counter // but for those that only listen
	stop       context.CancelCauseFunc

	mu  sync.Mutex
	out io.Writer
}

// newStdioConn takes the function that ends the context of its serve.
func newStdioConn(d *dispatcher, out io.Writer, stop context.CancelCauseFunc) *stdioConn {
	p := newPeer()
	return &stdioConn{dispatcher: d, caller: caller{key: p.id}, peer: p, stop: stop, out: out}
}

func (s *stdioConn) serve(ctx context.Context, in io.Reader) error {
	own := &outbox{write: s.write}
	s.peer.attach(own)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := s.read(ctx, in); !errors.Is(err, io.EOF) {
			s.stop(fmt.Errorf("proxy: reading the input: %w", err))
		}
	}()
	if wait.For(ctx, ended) == nil {
		grace, cancel := context.WithTimeout(ctx, endGrace)
		defer cancel()
		_ = s.requests.Wait(grace)
	}
	err := context.Cause(ctx)
	s.stop(errCancelled)
	own.refuseMore()
	s.closeConversations(func(*downstream) bool { return true })
	return err
}

// closeConversations closes some of the client's, and waits for their servers to end.
func (s *stdioConn) closeConversations(match func(*downstream) bool) {
	for _, c := range s.dispatcher.conversations.removeClients(func(d *downstream) bool { return d.caller == s.caller && match(d) }) {
		wait.Within(c.closed, closeTimeout)
	}
}

func (s *stdioConn) write(message []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.out.Write(append(message[:len(message):len(message)], '\n'))
	if err != nil {
		s.stop(fmt.Errorf("proxy: writing the output: %w", err))
	}
	return err
}

func (s *stdioConn) read(ctx context.Context, in io.Reader) error {
	for reader := bufio.NewReaderSize(in, 64<<10); ctx.Err() == nil; {
		line, err := readLine(reader, maxMessageBytes)
		if len(line) > maxMessageBytes {
			_ = s.write((&response{err: errTooLarge()}).encode())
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

func (s *stdioConn) receive(ctx context.Context, line []byte) {
	messages, batch, refusal := parse(line)
	if refusal != nil {
		_ = s.write((&response{err: refusal}).encode())
		return
	}
	out := &outbox{write: s.write}
	serve := s.dispatcher.accept(ctx, source{caller: s.caller, peer: s.peer, out: out}, messages)
	if serve == nil {
		return
	}
	respond := func() {
		responses := serve()
		if ctx.Err() != nil { // It may have opened a conversation just as the client left.
			s.closeConversations(func(*downstream) bool { return true })
		}
		out.close()
		if len(responses) > 0 {
			_ = s.write(encodeResponses(responses, batch))
		}
	}
	switch messages[0].method {
	case methodInitialize:
		// A client that has given up on server/discover must not have each server twice.
		s.closeConversations(func(d *downstream) bool { return !d.legacy() })
		respond() // What follows it needs its Session.
	case methodListen:
		s.dispatcher.spawn(respond)
	default:
		s.requests.Add()
		s.dispatcher.spawn(func() {
			defer s.requests.Done()
			respond()
		})
	}
}
