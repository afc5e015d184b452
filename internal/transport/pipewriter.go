package transport

import (
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// atomicWrite is the most bytes that are gathered into one write. A message in
// a write that blocks counts as sent, so writes are kept small.
const atomicWrite = 4 << 10

// A pipeWriter writes messages to a pipe in order, and never blocks a sender.
//
// An idle pipe is written from the sender's goroutine, without waiting. What
// does not fit, and whatever arrives meanwhile, is left to a goroutine that
// lives until the queue is empty.
type pipeWriter struct {
	w        io.Writer
	tryWrite func([]byte) int // writes what fits at once; nil if w cannot
	group    *Group
	broken   chan struct{} // closed when a write has failed

	claimed atomic.Int64 // the bytes of every message that was started
	maxRead atomic.Int64 // the most of them that can ever be read

	// mu is never held during a write. Each entry of queue has a sender waiting on
	// it, or is withdrawn and goes at the next sweep.
	mu      sync.Mutex
	queue   []*Outgoing
	sweepAt int
	busy    bool // someone is writing; stays set once broken
}

func newPipeWriter(w io.Writer, group *Group) *pipeWriter {
	p := &pipeWriter{w: w, tryWrite: nonblockingWriter(w), group: group, broken: make(chan struct{})}
	p.maxRead.Store(math.MaxInt64)
	return p
}

// claim gives out its place in the pipe, unless it was withdrawn.
func (p *pipeWriter) claim(out *Outgoing) bool {
	if !out.start() {
		return false
	}
	out.end = p.claimed.Add(int64(len(out.Data)))
	out.pipe.Store(p)
	return true
}

// readerExited finds out what the server left in the pipe. A request written
// just as a server exits is then known not to have run.
func (p *pipeWriter) readerExited() {
	if left := abandonedBytes(p.w); left > 0 {
		p.maxRead.Store(p.claimed.Load() - int64(left))
	}
}

// neverRead reports whether a message that ends at an offset, newline aside, is
// sure to stay unread.
func (p *pipeWriter) neverRead(end int64) bool { return end-1 > p.maxRead.Load() }

func (p *pipeWriter) write(out *Outgoing) {
	p.mu.Lock()
	if p.busy {
		if len(p.queue) >= p.sweepAt {
			p.queue = slices.DeleteFunc(p.queue, func(o *Outgoing) bool { return o.state.Load() == stateWithdrawn })
			p.sweepAt = 2 * len(p.queue)
		}
		p.queue = append(p.queue, out)
		p.mu.Unlock()
		return
	}
	p.busy = true
	p.mu.Unlock()

	if p.claim(out) {
		n := 0
		if p.tryWrite != nil {
			n = p.tryWrite(out.Data)
		}
		if n < len(out.Data) {
			p.group.Go(func() { p.flush([]*Outgoing{out}, n) })
			return
		}
		out.markWritten()
	}
	if batch := p.next(nil); len(batch) > 0 {
		p.group.Go(func() { p.flush(batch, 0) })
	}
}

// next claims the messages for one write. If there are none, the pipe is idle.
func (p *pipeWriter) next(batch []*Outgoing) []*Outgoing {
	p.mu.Lock()
	defer p.mu.Unlock()
	size := 0
	for len(p.queue) > 0 && (size == 0 || size+len(p.queue[0].Data) <= atomicWrite) {
		if out := p.queue[0]; p.claim(out) {
			batch, size = append(batch, out), size+len(out.Data)
		}
		p.queue[0], p.queue = nil, p.queue[1:]
	}
	p.busy = len(batch) > 0
	return batch
}

// flush writes batch, of which done bytes are already out, and then the queue.
func (p *pipeWriter) flush(batch []*Outgoing, done int) {
	var joined []byte
	for ; len(batch) > 0; batch, done = p.next(batch[:0]), 0 {
		data := batch[0].Data
		if len(batch) > 1 {
			joined = joined[:0]
			for _, out := range batch {
				joined = append(joined, out.Data...)
			}
			data = joined
		}
		n, err := p.w.Write(data[done:])
		done += n
		for _, out := range batch {
			// A server may act on a last line that lacks only its newline.
			if done -= len(out.Data); done >= -1 {
				out.markWritten()
			} else {
				out.state.Store(stateWithdrawn)
			}
		}
		if err != nil {
			close(p.broken)
			return
		}
	}
}

func (o *Outgoing) markWritten() {
	if o.written != nil {
		close(o.written)
	}
}
