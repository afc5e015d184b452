package mcpruntime

import (
	"encoding/json"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// maxLogBytes bounds the data of one log message in an event.
const maxLogBytes = 64 << 10

// onNotification runs on the connection's reading goroutine, so it only queues.
func (c *conn) onNotification(method string, params json.RawMessage) {
	switch method {
	case "notifications/tools/list_changed":
		c.refreshSoon(true)
	case "notifications/resources/list_changed", "notifications/prompts/list_changed":
		c.mu.Lock()
		defer c.mu.Unlock()
		c.newEpochLocked()
	case "notifications/resources/updated":
		c.resourceUpdated(stringAt(params, "uri"))
	case "notifications/elicitation/complete":
		c.linkCompleted(stringAt(params, "elicitationId"))
	case "notifications/message":
		c.logged(params)
	}
}

func (c *conn) newEpochLocked() {
	c.publishLocked(func(st *connState) { st.epoch = c.m.serial.Add(1) })
}

func (c *conn) logged(params json.RawMessage) {
	data := rawjson.Get(params, "data")
	if data == nil {
		data = json.RawMessage("null")
	} else if len(data) > maxLogBytes {
		data = rawjson.Quote(termtext.Clip(c.secret.mask(string(data)), maxLogBytes))
	} else if masked := c.secret.mask(string(data)); masked == string(data) || json.Valid([]byte(masked)) {
		data = slices.Clip([]byte(masked))
	} else {
		data = rawjson.Quote(masked)
	}
	message := &LogMessage{Level: termtext.Clip(stringAt(params, "level"), 32), Logger: termtext.Clip(c.secret.mask(stringAt(params, "logger")), 256), Data: data}
	c.logger.Debug("the server logged a message", "server_level", message.Level, "data", string(data))

	c.mu.Lock()
	defer c.mu.Unlock()
	for b := range c.users {
		if c.confidesIn(b.session) {
			b.session.events.push(Event{Kind: EventLog, Server: b.server.Name, Log: message}, len(data))
		}
	}
}

// confidesIn reports whether a Session may see the server's logs and stderr. A
// Global server's may tell of other tenants' calls.
func (c *conn) confidesIn(s *Session) bool { return s.tenant == c.key.tenant || !c.shared() }
