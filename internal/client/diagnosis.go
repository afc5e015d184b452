package client

import (
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// A strayOutput is the last output that looked meant as an answer and was none.
type strayOutput struct {
	diagnosis string
	excerpt   string // may be empty
	lastID    int64  // of the newest request at the time
}

// Misframed implements transport.Handler.
func (r receiver) Misframed(diagnosis, excerpt string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.strayOutput = strayOutput{diagnosis, excerpt, r.lastID}
}

// noteStrayResponse takes a response that answers no request in flight.
func (c *Client) noteStrayResponse(msg *transport.Message) {
	id := transport.ParseID(msg.ID)
	c.cfg.Logger.Debug("dropped a response to no request in flight", "id", id)
	diagnosis := "the server answered with no id"
	if msg.ID != nil {
		diagnosis = fmt.Sprintf("the server answered with the id %.40q, which is not the request's id", c.cfg.redact(string(msg.ID)))
	}
	var excerpt string
	if msg.Error != nil {
		excerpt = fmt.Sprintf("%.200q", msg.Error.Message)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if id == 0 || id > c.lastAbandoned { // Otherwise it may be only late.
		c.strayOutput = strayOutput{diagnosis, excerpt, c.lastID}
	}
}

// diagnose says what the server sent in place of the answer to a request, or
// returns "". accepted says that the transport had passed the request on.
func (c *Client) diagnose(id int64, accepted bool, err *Error) string {
	c.mu.Lock()
	last, established := c.strayOutput, c.established
	c.mu.Unlock()
	if last.excerpt != "" && !established { // Later it may be about another user's call.
		return last.diagnosis + ": " + last.excerpt
	}
	if last.diagnosis != "" && (last.lastID >= id || !established) {
		return last.diagnosis
	}
	switch conn := c.conn.(type) {
	case *transport.Stdio:
		return conn.Diagnosis()
	case *transport.OldSSE:
		if !established && err.Kind == KindCanceled && accepted {
			return transport.DiagnosisNotStreamed
		}
	}
	return err.Diagnosis
}
