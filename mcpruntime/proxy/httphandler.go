package proxy

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	headerSession  = "Mcp-Session-Id"
	headerVersion  = "Mcp-Protocol-Version"
	allowedMethods = "GET, POST, DELETE"

	bodyTimeout = time.Minute
)

// httpHandler serves streamable HTTP of both eras, to clients that have passed checkAccess.
type httpHandler struct{ dispatcher *dispatcher }

func (h *httpHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := newResponder(w)
	defer out.close()
	var refusal *rpcError
	switch hasSession := r.Header.Get(headerSession) != ""; {
	case r.Method == http.MethodPost:
		refusal = h.post(out, r)
	case r.Method == http.MethodGet && hasSession:
		refusal = h.stream(out, r)
	case r.Method == http.MethodDelete && hasSession:
		refusal = h.endSession(w, r)
	default:
		w.Header().Set("Allow", allowedMethods)
		refusal = newError(jsonrpc.CodeInvalidRequest, "use POST, or GET or DELETE with a session").withStatus(http.StatusMethodNotAllowed)
	}
	if refusal != nil {
		out.respond([]*response{{err: refusal}}, false, false)
	}
}

// session returns the legacy session that a request names. The caller releases it.
func (h *httpHandler) session(r *http.Request) (*conversation, *rpcError) {
	if version := r.Header.Get(headerVersion); version != "" && !isLegacyVersion(version) {
		return nil, unsupportedVersion(version)
	}
	id := r.Header.Get(headerSession)
	if id == "" {
		return nil, newError(jsonrpc.CodeInvalidRequest, "the header %s is missing; begin with initialize", headerSession).withStatus(http.StatusBadRequest)
	}
	c := h.dispatcher.conversations.use(legacyKey(callerOf(r), id))
	if c == nil {
		return nil, newError(jsonrpc.CodeInvalidRequest, "the session is unknown or has expired").withStatus(http.StatusNotFound)
	}
	c.streamLost.Store(false)
	return c, nil
}

func (h *httpHandler) endSession(w http.ResponseWriter, r *http.Request) *rpcError {
	c, refusal := h.session(r)
	if refusal == nil {
		h.dispatcher.conversations.remove(c)
		w.WriteHeader(http.StatusNoContent)
	}
	return refusal
}

// stream carries what belongs to no request, until a newer stream takes its place.
func (h *httpHandler) stream(out *responder, r *http.Request) *rpcError {
	c, refusal := h.session(r)
	if refusal != nil {
		return refusal
	}
	defer h.dispatcher.conversations.release(c)
	peer := c.client.peer
	defer peer.attach(&out.outbox)()
	out.post(nil)
	out.keepAlive()
	for {
		changed := peer.changed.Changed()
		if !peer.attached(&out.outbox) {
			return nil
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return nil
		case <-r.Context().Done():
			c.streamLost.Store(true)
			return nil
		}
	}
}

// posted is the messages of one POST.
type posted struct {
	from     source
	messages []*message
	batch    bool
}

// post returns an error only if it could not tell which request that is about.
func (h *httpHandler) post(out *responder, r *http.Request) *rpcError {
	body, refusal := readBody(out, r)
	if refusal != nil {
		return refusal
	}
	p := posted{from: source{caller: callerOf(r), header: r.Header, out: &out.outbox}}
	if p.messages, p.batch, refusal = parse(body); refusal != nil {
		return refusal.withStatus(http.StatusBadRequest)
	}
	first := p.messages[0]
	switch version := r.Header.Get(headerVersion); {
	case claimedVersion(rawjson.Get(first.params, "_meta")) != "" || version >= firstModernVersion && first.method != methodInitialize:
		if refusal = checkHeaders(r.Header, first, p.batch); refusal == nil {
			h.answer(r.Context(), out, p)
		}
	case first.method == methodInitialize && first.isRequest() && !p.batch:
		h.beginSession(r.Context(), out, p)
	default:
		refusal = h.postInSession(out, r, p)
	}
	if refusal != nil {
		out.respond([]*response{{id: first.id, err: refusal}}, false, true)
	}
	return nil
}

func (h *httpHandler) beginSession(ctx context.Context, out *responder, p posted) {
	p.from.peer = newPeer()
	responses := h.dispatcher.accept(ctx, p.from, p.messages)()
	if responses[0].err == nil && ctx.Err() == nil {
		out.w.Header().Set(headerSession, p.from.peer.id)
	} else if c := h.dispatcher.conversations.use(legacyKey(p.from.caller, p.from.peer.id)); c != nil {
		h.dispatcher.conversations.remove(c) // Nobody knows its id.
	}
	out.respond(responses, false, false)
}

// postInSession takes hanging up for no cancellation, as a legacy server must. But a
// request that nobody waits for does not keep the session from expiring, which ends it.
func (h *httpHandler) postInSession(out *responder, r *http.Request, p posted) *rpcError {
	c, refusal := h.session(r)
	if refusal != nil {
		return refusal
	}
	release := sync.OnceFunc(func() { h.dispatcher.conversations.release(c) })
	defer release()
	defer context.AfterFunc(r.Context(), func() {
		out.refuseMore() // Its questions then take the session's stream.
		release()
	})()
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	p.from.peer, p.from.conversation = c.client.peer, c
	out.prefersEvents = strings.Contains(r.Header.Get("Accept"), "text/event-stream")
	h.answer(ctx, out, p)
	return nil
}

func (h *httpHandler) answer(ctx context.Context, out *responder, p posted) {
	serve := h.dispatcher.accept(ctx, p.from, p.messages)
	if serve == nil {
		out.w.WriteHeader(http.StatusAccepted)
		return
	}
	out.keepAlive()
	out.respond(serve(), p.batch, p.from.peer == nil)
}

func readBody(out *responder, r *http.Request) ([]byte, *rpcError) {
	// A page can send other types to any site without asking first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, newError(jsonrpc.CodeInvalidRequest, "the Content-Type must be application/json").withStatus(http.StatusUnsupportedMediaType)
	}
	_ = out.control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(out.w, r.Body, maxMessageBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, errTooLarge()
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
	if spec := methods[m.method]; spec.subject != "" {
		want = append(want, [2]string{"Mcp-Name", rawjson.StringAt(m.params, spec.subject)})
	}
	for _, pair := range want {
		if got, ok := client.HeaderValue(header, pair[0]); !ok || got != pair[1] {
			return newError(mcp.CodeHeaderMismatch, "the header %s is missing or does not match the body", pair[0])
		}
	}
	if isLegacyVersion(version) { // The header can have matched it only in base64.
		return unsupportedVersion(header.Get(headerVersion))
	}
	return nil
}
