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

	mu           sync.Mutex
	timer        *time.Timer
	began, heard time.Time // began moves on by the time spent paused
	pausedAt     time.Time
	pauses       int
	extended     bool // its time is up, and it has been given grace
	stopped      bool
}

func (c *clock) start(silence, total time.Duration, expire context.CancelCauseFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silence, c.total, c.expire = silence, total, expire
	c.began = time.Now()
	c.heard = c.began
	c.timer = time.AfterFunc(min(c.silence, c.total), c.check)
}

// check runs when the timer fires. Progress does not touch the timer, so it may be early.
func (c *clock) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped || c.pauses > 0 {
		return
	}
	quiet, left := c.silence-time.Since(c.heard), c.total-time.Since(c.began)
	switch grace := wait.Grace(time.Now().Add(min(quiet, left))); {
	case grace > 0 && !c.extended:
		c.extended = true
		c.timer.Reset(grace)
	case quiet <= 0:
		c.expire(&TimeoutError{Setting: "CallTimeout", After: c.silence})
	case left <= 0:
		c.expire(&TimeoutError{Setting: "MaxCallDuration", After: c.total})
	default:
		c.extended = false
		c.timer.Reset(min(quiet, left))
	}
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
	if c.pauses--; c.pauses > 0 || c.stopped {
		return
	}
	c.heard = time.Now()
	c.began = c.began.Add(c.heard.Sub(c.pausedAt))
	c.timer.Reset(0)
}

func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
}
