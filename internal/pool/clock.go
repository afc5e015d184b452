package pool

import (
	"context"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// clock times a request out after too much silence or too long in all. It stands
// still while a question is open.
type clock struct {
	silence, total time.Duration
	expire         context.CancelCauseFunc
	alarm          *alarm

	mu           sync.Mutex
	began, heard time.Time // began moves on by the time spent paused
	pausedAt     time.Time
	pauses       int
	graceEnds    time.Time // set once its time is up, if we noticed that late
}

// init sets the clock going. Call check once the alarm can find it.
func (c *clock) init(spec *Spec, a *alarm, expire context.CancelCauseFunc) {
	c.silence, c.total, c.alarm, c.expire = spec.CallTimeout, spec.MaxCallDuration, a, expire
	c.began = time.Now()
	c.heard = c.began
}

// check expires the request, or sets the alarm for when it may have to.
func (c *clock) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses > 0 {
		return
	}
	due, exceeded := c.heard.Add(c.silence), TimeoutError{Setting: "CallTimeout", After: c.silence}
	if end := c.began.Add(c.total); end.Before(due) {
		due, exceeded = end, TimeoutError{Setting: "MaxCallDuration", After: c.total}
	}
	if time.Until(due) > 0 {
		c.graceEnds = time.Time{}
		c.alarm.ringBy(due)
		return
	}
	if c.graceEnds.IsZero() {
		c.graceEnds = time.Now().Add(wait.Grace(due))
	}
	if time.Until(c.graceEnds) > 0 {
		c.alarm.ringBy(c.graceEnds)
		return
	}
	c.expire(new(exceeded))
}

// progress restarts the silence.
func (c *clock) progress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = time.Now()
}

func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 {
		c.pausedAt = time.Now()
	}
}

func (c *clock) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses--; c.pauses == 0 {
		c.heard = time.Now()
		c.began = c.began.Add(c.heard.Sub(c.pausedAt))
		c.alarm.ringBy(c.heard)
	}
}

// alarm is the one timer of all a connection's clocks. A timer for each request
// would cost a small call more than its JSON does, and a stopped one keeps its
// request reachable for a while.
type alarm struct {
	conn *conn

	mu      sync.Mutex
	timer   *time.Timer
	due     time.Time // zero while it is not set
	stopped bool
}

// ringBy makes sure that every clock is checked at t or before.
func (a *alarm) ringBy(t time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.stopped || !a.due.IsZero() && !a.due.After(t):
		return
	case a.timer == nil:
		a.timer = time.AfterFunc(time.Until(t), a.ring)
	default:
		a.timer.Reset(time.Until(t))
	}
	a.due = t
}

func (a *alarm) ring() {
	a.mu.Lock()
	a.due = time.Time{}
	a.mu.Unlock()
	for _, x := range a.conn.router.inFlight() {
		x.clock.check()
	}
}

func (a *alarm) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	if a.timer != nil {
		a.timer.Stop()
	}
}
