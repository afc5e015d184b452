package proxy

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	headerSession  = "Mcp-Session-Id"
	headerVersion  = "Mcp-Protocol-Version"
	allowedMethods = "GET, POST, DELETE"

	bodyTimeout = time.Minute
)

// ServeHTTP serves streamable HTTP, at whatever path it is given.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := checkAddress(&p.opts, r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
	} else if !allowOrigin(w, r) {
		p.handler.ServeHTTP(w, r)
	}
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	out := newResponder(w)
	defer out.close()
	var refusal *rpcError
	switch {
	case r.Method == http.MethodPost:
		refusal = p.post(out, r)
	case r.Header.Get(headerSession) != "" && (r.Method == http.MethodGet || r.Method == http.MethodDelete):
		refusal = p.inSession(r, func(c *conversation) {
			if r.Method == http.MethodGet {
				stream(r.Context(), c, out)
				return
			}
			p.conversations.remove(c)
			w.WriteHeader(http.StatusNoContent)
		})
	default:
		w.Header().Set("Allow", allowedMethods)
		refusal = newError(jsonrpc.CodeInvalidRequest, "use POST, or GET or DELETE with a session").withStatus(http.StatusMethodNotAllowed)
	}
	if refusal != nil {
		out.respond([]*response{{err: refusal}}, false, false)
	}
}

// inSession calls use with the legacy session that a request names.
func (p *Proxy) inSession(r *http.Request, use func(*conversation)) *rpcError {
	if version := r.Header.Get(headerVersion); version != "" && !isLegacyVersion(version) {
		return unsupportedVersion(version)
	}
	id := r.Header.Get(headerSession)
	if id == "" {
		return newError(jsonrpc.CodeInvalidRequest, "the header %s is missing; begin with initialize", headerSession).withStatus(http.StatusBadRequest)
	}
	c := p.conversations.use(legacyKey(callerOf(r), id))
	if c == nil {
		return newError(jsonrpc.CodeInvalidRequest, "the session is unknown or has expired").withStatus(http.StatusNotFound)
	}
	defer p.conversations.release(c)
	c.streamLost.Store(false)
	use(c)
	return nil
}

// stream carries what belongs to no request, until a newer stream takes its place.
func stream(ctx context.Context, c *conversation, out *responder) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	defer c.peer.attach(&out.outbox)()
	out.post(nil)
	out.keepAlive()
	for {
		changed := c.peer.changed.Changed()
		if !c.peer.attached(&out.outbox) {
			return
		}
		if wait.For(ctx, changed) != nil {
			c.streamLost.Store(true)
			return
		}
	}
}

// post returns an error only if it could not tell which request that is about.
func (p *Proxy) post(out *responder, r *http.Request) *rpcError {
	body, refusal := readBody(out, r, p.opts.Limits.MessageBytes)
	if refusal != nil {
		return refusal
	}
	messages, batch, refusal := parse(body)
	if refusal != nil {
		return refusal.withStatus(http.StatusBadRequest)
	}
	from, first := origin{caller: callerOf(r), header: r.Header, out: &out.outbox}, messages[0]
	answer := func(ctx context.Context, modern bool) {
		if serve := p.accept(ctx, from, messages); serve == nil {
			out.w.WriteHeader(http.StatusAccepted)
		} else {
			out.keepAlive()
			out.respond(serve(), batch, modern)
		}
	}
	switch version := r.Header.Get(headerVersion); {
	case claimedVersion(first) != "" || version >= firstModernVersion && first.method != methodInitialize:
		if refusal = checkHeaders(r.Header, first, batch); refusal == nil {
			answer(r.Context(), true)
		}
	case first.method == methodInitialize && first.isRequest() && !batch:
		from.peer = newPeer()
		responses := p.accept(r.Context(), from, messages)()
		if responses[0].err == nil {
			out.w.Header().Set(headerSession, from.peer.id)
		}
		out.respond(responses, false, false)
	default:
		refusal = p.inSession(r, func(c *conversation) {
			// To a legacy server hanging up is no cancellation, but the session's end is.
			ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
			defer cancel()
			defer context.AfterFunc(c.ctx, cancel)()
			defer context.AfterFunc(r.Context(), out.refuseMore)() // Its questions then take the session's stream.
			from.peer, out.prefersEvents = c.peer, strings.Contains(r.Header.Get("Accept"), "text/event-stream")
			answer(ctx, false)
		})
	}
	if refusal != nil {
		out.respond([]*response{{id: first.id, err: refusal}}, false, true)
	}
	return nil
}

func readBody(out *responder, r *http.Request, limit int) ([]byte, *rpcError) {
	// A page can send other types to any site without asking first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, newError(jsonrpc.CodeInvalidRequest, "the Content-Type must be application/json").withStatus(http.StatusUnsupportedMediaType)
	}
	_ = out.control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(out.w, r.Body, int64(limit)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(limit).withStatus(http.StatusRequestEntityTooLarge)
	}
	if err != nil {
		return nil, newError(jsonrpc.CodeParseError, "the body could not be read").withStatus(http.StatusBadRequest)
	}
	_ = out.control.SetReadDeadline(time.Time{})
	return body, nil
}

// checkHeaders refuses a modern request whose headers say other than its body. What
// stands before the proxy may have gone by them.
func checkHeaders(header http.Header, m *message, batch bool) *rpcError {
	if batch {
		return newError(jsonrpc.CodeInvalidRequest, "this version of the protocol has no batches").withStatus(http.StatusBadRequest)
	}
	if !m.isRequest() {
		return nil
	}
	version := rawjson.StringAt(m.params, "_meta", mcp.MetaKeyProtocolVersion)
	if version == "" {
		return invalidParams("_meta needs %s", mcp.MetaKeyProtocolVersion)
	}
	want := [][2]string{{headerVersion, version}, {"Mcp-Method", m.method}}
	if how := methods[m.method]; how.subject != "" {
		want = append(want, [2]string{"Mcp-Name", rawjson.StringAt(m.params, how.subject)})
	}
	for _, pair := range want {
		if got, ok := client.HeaderValue(header, pair[0]); !ok || got != pair[1] {
			return newError(mcp.CodeHeaderMismatch, "the header %s is missing or does not match the body", pair[0])
		}
	}
	return nil
}
