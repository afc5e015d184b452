package codemode

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/workers"
)

// maxYieldBytes is the most that is recorded only so that a script can give up its worker.
const maxYieldBytes = 1 << 20

var errDiverged = errors.New("it did not do the same when it was replayed, so it was stopped")

// player runs a script's code on a worker, and holds it to its limits. It records the
// events, and replays them on another worker when the script has lost the first.
// It takes nothing that a worker says on trust.
type player struct {
	runner   *Runner
	limits   *Limits
	state    *state
	tenant   string
	mayPause bool

	lease    *workers.Lease // nil while the script has no worker
	computed time.Duration  // in this process, replays included
	recorded int            // the size of the events, dropped or not

	// These are the current turn's.
	replaying     bool
	reply         hash.Hash
	argumentBytes int
}

func (p *player) timeLeft() time.Duration { return p.limits.ComputeTime - p.computed - p.state.Slept }

// play gives the script a new event. ArgumentBytes is what its unfinished calls hold.
func (p *player) play(ctx context.Context, e event, argumentBytes int) error {
	if err := p.takeWorker(ctx); err != nil {
		return err
	}
	if e.Time = time.Now().UnixMilli(); e.Kind == wire.Tick {
		e.Time = max(e.Time, p.state.NextTimer)
	}
	p.argumentBytes = argumentBytes
	end, err := p.turn(&e)
	switch {
	case err != nil:
		return err
	case end.Kind == wire.Idle:
		p.state.NextTimer, e.Reply = end.Time, p.reply.Sum(nil)
		p.record(e)
		return nil
	case end.Kind == wire.Return:
		p.release()
		p.state.Returned, p.state.Output.Value = true, string(end.Body)
		return nil
	}
	return p.failure(end)
}

func (p *player) record(e event) {
	limit := p.limits.RecordBytes
	if !p.mayPause {
		limit = min(limit, maxYieldBytes)
	}
	if p.recorded += len(e.Body) + eventOverhead; p.recorded > limit {
		p.state.Events = nil
	} else {
		e.Body = bytes.Clone(e.Body) // It may be a small part of a large result.
		p.state.Events = append(p.state.Events, e)
	}
}

// resume replays a script that was paused, before any of its calls goes on.
func (p *player) resume(ctx context.Context) error {
	for _, e := range p.state.Events {
		p.recorded += len(e.Body) + eventOverhead
	}
	return p.takeWorker(ctx)
}

// takeWorker makes sure that the script has a worker, which has had all its events.
func (p *player) takeWorker(ctx context.Context) (err error) {
	if p.lease != nil {
		return nil
	}
	if p.lease, err = p.runner.pool.Acquire(ctx, p.tenant); err != nil {
		return errkind.Errorf(mcpruntime.ErrUnavailable, "no worker could run it: %v", err)
	}
	p.replaying = true
	defer func() { p.replaying = false }()
	for i := range p.state.Events {
		e := &p.state.Events[i]
		switch end, err := p.turn(e); {
		case err != nil:
			return err
		case end.Kind == wire.OutOfTime || end.Kind == wire.OutOfMemory:
			return p.failure(end)
		case !bytes.Equal(p.reply.Sum(nil), e.Reply):
			return errDiverged
		}
	}
	return nil
}

func (p *player) turn(e *event) (end wire.Message, err error) {
	m := wire.Message{Kind: e.Kind, ID: e.ID, Time: e.Time, Budget: p.timeLeft(), Body: e.Body}
	if m.Budget <= 0 {
		return wire.Message{Kind: wire.OutOfTime}, nil
	}
	if e.Kind == wire.Start {
		if m.Body, err = json.Marshal(&p.state.Program); err != nil {
			return end, err
		}
	}
	p.reply = sha256.New()
	began := time.Now()
	end, err = p.lease.Turn(m, p)
	p.computed += time.Since(began)
	if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		return end, atLine(tooLarge.Line, p.overLimit(tooLarge.Kind))
	}
	p.digest(end)
	return end, err
}

// digest adds a message to the turn's reply. Stored scripts depend on the result.
func (p *player) digest(m wire.Message) {
	header := []byte{byte(m.Kind)}
	for _, n := range []int64{int64(m.ID), m.Time, int64(len(m.Body))} {
		header = binary.AppendVarint(header, n)
	}
	p.reply.Write(header)
	p.reply.Write(m.Body)
}

// MaxBytes implements workers.Listener.
func (p *player) MaxBytes(kind wire.Kind) int {
	const maxErrorBytes = 8 << 10
	out, l := &p.state.Output, p.limits
	switch {
	case p.replaying:
		return max(l.ArgumentBytes, l.OutputBytes, l.ImageBytes)
	case kind == wire.Log || kind == wire.Return:
		return l.OutputBytes - len(out.Log)
	case kind == wire.Image:
		return l.ImageBytes - out.ImageBytes
	case kind == wire.Call || kind == wire.Search || kind == wire.Describe:
		return l.ArgumentBytes - p.argumentBytes
	}
	return maxErrorBytes
}

// Take implements workers.Listener.
func (p *player) Take(m wire.Message) error {
	p.digest(m)
	if p.replaying {
		return nil
	}
	return atLine(m.Line, p.take(m))
}

func (p *player) take(m wire.Message) error {
	s := p.state
	switch {
	case m.Kind == wire.Log:
		if s.Output.Log = append(append(s.Output.Log, m.Body...), '\n'); len(s.Output.Log) > p.limits.OutputBytes {
			return p.overLimit(m.Kind)
		}
	case m.Kind == wire.Image:
		return s.Output.addImage(m.Body)
	case m.Kind == wire.Rejection:
		s.Output.addRejection(atLine(m.Line, errors.New(string(m.Body))))
	case m.Kind == wire.Unawaited && m.ID > 0 && m.ID <= len(s.Calls):
		s.Calls[m.ID-1].Unawaited = true
	case len(s.Calls) >= p.limits.Calls:
		return fmt.Errorf("it passed its limit of %d calls; do the rest in another script", p.limits.Calls)
	default:
		r := readRequest(m)
		if r == nil || r.ID != len(s.Calls)+1 {
			return errors.New("it made a call that cannot be read; arguments must be plain JSON")
		}
		s.Calls, p.argumentBytes = append(s.Calls, r), p.argumentBytes+r.size
	}
	return nil
}

// readRequest returns nil for a message that is not one.
func readRequest(m wire.Message) *request {
	const maxNameBytes, maxSummaryBytes = 2 << 10, 120
	r := &request{ID: m.ID, Kind: m.Kind, size: len(m.Body)}
	if m.Kind == wire.Search || m.Kind == wire.Describe {
		r.Path = []string{termtext.Clip(string(m.Body), maxNameBytes)}
		return r
	}
	if m.Kind != wire.Call || rawjson.Check(m.Body, 1000) != nil {
		return nil
	}
	for key, value := range rawjson.Members(m.Body) {
		switch key {
		case "path":
			for element := range rawjson.Elements(value) {
				name, _ := rawjson.String(element)
				if r.Path = append(r.Path, termtext.Clip(name, maxNameBytes)); len(r.Path) > 2 {
					return nil
				}
			}
		case "full":
			r.Full, _ = rawjson.Bool(value)
		case "arguments":
			r.Arguments, r.Summary = value, termtext.Clip(string(value[:min(len(value), 2*maxSummaryBytes)]), maxSummaryBytes)
		}
	}
	if r.Path == nil {
		return nil
	}
	return r
}

func (p *player) overLimit(kind wire.Kind) error {
	switch kind {
	case wire.Log, wire.Return:
		return fmt.Errorf("its output passed the limit of %s; log and return less", size(p.limits.OutputBytes))
	case wire.Image:
		return fmt.Errorf("its images passed the limit of %s", size(p.limits.ImageBytes))
	default:
		return fmt.Errorf("the arguments of its unfinished calls passed the limit of %s; send less at a time", size(p.limits.ArgumentBytes))
	}
}

// failure explains the message with which a script ended.
func (p *player) failure(end wire.Message) error {
	switch end.Kind {
	case wire.OutOfTime:
		err := fmt.Errorf("it passed its time limit of %v of computing", p.limits.ComputeTime)
		if end.Line > 0 { // The engine knows only the last expression that it began.
			return fmt.Errorf("at or after %w", atLine(end.Line, err))
		}
		return err
	case wire.OutOfMemory:
		err := fmt.Errorf("it passed its memory limit of %s; keep less data at a time", size(p.state.Program.MemoryBytes))
		if string(end.Body) == "null" {
			return fmt.Errorf("it threw null, most likely because %w", err)
		}
		return atLine(end.Line, err)
	default:
		return atLine(end.Line, errors.New(string(end.Body)))
	}
}

// atLine adds a line of the script's code, if it is known, to an error, if there is one.
func atLine(line int, err error) error {
	if err == nil || line <= 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// spend counts a wait for a timer against the time limit, and reports whether it fits.
func (p *player) spend(wait time.Duration) bool {
	if wait >= p.timeLeft() {
		return false
	}
	p.state.Slept += max(wait, 0)
	return true
}

// beginWait lets another script have the worker until endWait, if a replay would be
// cheap. A script that waits, perhaps for a person, then holds up nobody.
func (p *player) beginWait() {
	if p.lease != nil && p.state.Events != nil && p.recorded <= maxYieldBytes && p.computed < p.limits.ComputeTime/10 {
		p.lease.Offer()
	}
}

func (p *player) endWait() {
	if p.lease != nil && !p.lease.Keep() {
		p.lease = nil
	}
}

func (p *player) release() {
	if p.lease != nil {
		p.lease.Release()
		p.lease = nil
	}
}
