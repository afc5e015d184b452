package proxy

import (
	"context"
	"encoding/json"
)

const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodListen     = "subscriptions/listen"
	methodCancelled  = "notifications/cancelled"

	methodElicit = "elicitation/create"
	methodSample = "sampling/createMessage"
	methodRoots  = "roots/list"

	toolsChanged     = "notifications/tools/list_changed"
	promptsChanged   = "notifications/prompts/list_changed"
	resourcesChanged = "notifications/resources/list_changed"
	resourceUpdated  = "notifications/resources/updated"
)

// A handler returns a request's result.
type handler func(context.Context, *request) (json.RawMessage, error)

// methodSpec is how the proxy serves one of the protocol's methods.
type methodSpec struct {
	handler        func(*conversation) handler
	legacy, modern bool
	// subject is the parameter that names what it is about, if it can bring questions.
	subject   string
	cacheable bool
}

var methods = map[string]methodSpec{
	methodInitialize:           {handler: func(c *conversation) handler { return c.handshake.initialize }, legacy: true},
	"logging/setLevel":         {handler: func(*conversation) handler { return setLogLevel }, legacy: true},
	"resources/subscribe":      {handler: func(c *conversation) handler { return c.subscriptions.subscribe }, legacy: true},
	"resources/unsubscribe":    {handler: func(c *conversation) handler { return c.subscriptions.unsubscribe }, legacy: true},
	methodDiscover:             {handler: func(c *conversation) handler { return c.handshake.discover }, modern: true, cacheable: true},
	methodListen:               {handler: func(c *conversation) handler { return c.subscriptions.listen }, modern: true},
	"tools/list":               {handler: func(c *conversation) handler { return c.tools.list }, legacy: true, modern: true, cacheable: true},
	"tools/call":               {handler: func(c *conversation) handler { return c.tools.call }, legacy: true, modern: true, subject: "name"},
	"prompts/list":             {handler: func(c *conversation) handler { return c.prompts.list }, legacy: true, modern: true, cacheable: true},
	"prompts/get":              {handler: func(c *conversation) handler { return c.prompts.get }, legacy: true, modern: true, subject: "name"},
	"resources/list":           {handler: func(c *conversation) handler { return c.resources.list }, legacy: true, modern: true, cacheable: true},
	"resources/templates/list": {handler: func(c *conversation) handler { return c.resources.listTemplates }, legacy: true, modern: true, cacheable: true},
	"resources/read":           {handler: func(c *conversation) handler { return c.resources.read }, legacy: true, modern: true, subject: "uri", cacheable: true},
	"completion/complete":      {handler: func(c *conversation) handler { return c.completions.complete }, legacy: true, modern: true},
}
