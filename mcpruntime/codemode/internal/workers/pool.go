// Package workers keeps the processes that run scripts: warm, capped, and shared
// fairly among tenants.
//
// A process serves only one tenant in its life, so a script that took over the
// engine would still see nothing of another's.
package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrClosed is returned by a closed Pool.
var ErrClosed = errors.New("code mode has been shut down")

// A Pool starts no process until one is needed.
type Pool struct {
	limits   Limits
	closed   context.Context
	close    context.CancelFunc
	watchers sync.WaitGroup
	// room has a token for each process that exists, from before its start until it is reaped.
	room chan struct{}

	mu    sync.Mutex
	queue queue
	idle  []*idleWorker // oldest first; with queue.taken, at most queue.places
}

type idleWorker struct {
	*worker
	timer *time.Timer
}

// Limits are a Pool's settings. All must be positive.
type Limits struct {
	Workers, WorkersPerTenant int
	QueueTimeout, IdleTimeout time.Duration
}

// NewPool returns an empty Pool.
func NewPool(limits Limits) *Pool {
	p := &Pool{
		limits: limits, room: make(chan struct{}, limits.Workers),
		queue: queue{places: limits.Workers, perTenant: limits.WorkersPerTenant, tenants: map[string]*tenant{}},
	}
	p.closed, p.close = context.WithCancel(context.Background())
	return p
}

// Acquire waits for a worker that is ready for a script. If ctx ends before the Lease
// is released, the worker is killed.
func (p *Pool) Acquire(ctx context.Context, tenant string) (_ *Lease, err error) {
	l := &Lease{pool: p, tenant: tenant, admitted: make(chan struct{})}
	p.mu.Lock()
	p.queue.join(l)
	p.admitLocked()
	p.mu.Unlock()
	select {
	case <-time.After(p.limits.QueueTimeout):
		err = fmt.Errorf("all were busy for %v", p.limits.QueueTimeout)
	case <-l.admitted:
		if l.worker == nil || !l.worker.alive() || l.worker.awaitReady(ctx) != nil {
			if l.worker, err = p.start(ctx, tenant); err == nil {
				err = l.worker.awaitReady(ctx)
			}
		}
	case <-ctx.Done():
		err = ctx.Err()
	case <-p.closed.Done():
		err = ErrClosed
	}
	if err != nil {
		p.release(l)
		return nil, err
	}
	l.begin(ctx)
	return l, nil
}

// admitLocked hands out the free places, each with a warm worker if its tenant has one.
func (p *Pool) admitLocked() {
	for l := p.queue.admit(); l != nil; l = p.queue.admit() {
		for i, w := range slices.Backward(p.idle) {
			if w.tenant == l.tenant {
				l.worker = p.takeIdleLocked(i)
				break
			}
		}
		if p.queue.taken+len(p.idle) > p.queue.places {
			p.takeIdleLocked(0).kill()
		}
		close(l.admitted)
	}
}

func (p *Pool) takeIdleLocked(i int) *worker {
	w := p.idle[i]
	w.timer.Stop()
	p.idle = slices.Delete(p.idle, i, i+1)
	return w.worker
}

func (p *Pool) start(ctx context.Context, tenant string) (*worker, error) {
	select {
	case p.room <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !p.addWatcher() {
		<-p.room
		return nil, ErrClosed
	}
	w, err := startWorker(tenant)
	if err != nil {
		<-p.room
		p.watchers.Done()
		return nil, err
	}
	go func() {
		defer p.watchers.Done()
		defer context.AfterFunc(p.closed, w.kill)()
		w.watch()
		<-p.room
		w.close()
	}()
	return w, nil
}

func (p *Pool) addWatcher() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Err() != nil {
		return false
	}
	p.watchers.Add(1)
	return true
}

func (p *Pool) release(l *Lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.leave(l)
	if l.worker != nil && l.worker.alive() {
		w := &idleWorker{worker: l.worker}
		w.timer = time.AfterFunc(p.limits.IdleTimeout, func() { p.expire(w) })
		p.idle = append(p.idle, w)
	}
	p.admitLocked()
}

func (p *Pool) expire(w *idleWorker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, w); i >= 0 {
		p.takeIdleLocked(i).kill()
	}
}

func (p *Pool) wants(holder string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.wants(holder)
}

// Closed ends when the Pool is closed.
func (p *Pool) Closed() context.Context { return p.closed }

// Close ends every worker, and waits until they are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	p.close()
	for len(p.idle) > 0 {
		p.takeIdleLocked(0)
	}
	p.mu.Unlock()
	p.watchers.Wait()
}
