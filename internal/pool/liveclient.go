package pool

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/redact"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// liveClient is one process or HTTP session behind a conn.
type liveClient struct {
	conn   *conn
	client *client.Client

	ctx  context.Context // ends when the conn drops the client
	stop context.CancelCauseFunc

	requests   wait.Counter // that users have in flight on it
	refresher  refresher
	subscriber subscriber
	senders    senders // guarded by router.mu
}

// dial connects and lists tools within the start-up timeout. On success the
// caller owns one of the pool's slots.
//
// A timer that fires long after it was due shows that this process was stopped,
// perhaps with the server's answer waiting, so the server gets one more try.
func dial(ctx context.Context, c *conn, hint string) (*liveClient, *ToolList, error) {
	spec := c.spec.Load()
	for again := false; ; again = true {
		timed, cancel := spec.withStartupTimeout(ctx)
		stopped := make(chan bool, 1)
		context.AfterFunc(timed, func() { stopped <- wait.GraceAfter(timed) >= time.Second })
		live, list, err := admitAndDial(timed, c, spec, hint)
		cancel()
		if err == nil || again || !<-stopped {
			return live, list, err
		}
	}
}

func admitAndDial(ctx context.Context, c *conn, spec *Spec, hint string) (*liveClient, *ToolList, error) {
	if err := c.admit(ctx, spec); err != nil {
		return nil, nil, err
	}
	if err := c.pool.takeSlot(c.key.tenant); err != nil {
		return nil, nil, err
	}
	live, list, err := dialOnce(ctx, c, spec, hint)
	if errors.As(err, new(lostSessionError)) || kindOf(err) == client.KindExpired { // The server restarted between two requests.
		live, list, err = dialOnce(ctx, c, spec, hint)
	}
	if err != nil {
		c.pool.slots.release(c.key.tenant)
		if ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
			err = errors.Join(context.Cause(ctx), err)
		}
		if spec.Confined {
			err = withSandboxAdvice(c, err)
		}
	}
	return live, list, err
}

// A lostSessionError is a first listing that the server refused for its session.
type lostSessionError struct{ error }

func (e lostSessionError) Unwrap() error { return e.error }

func dialOnce(ctx context.Context, c *conn, spec *Spec, hint string) (_ *liveClient, list *ToolList, err error) {
	l := &liveClient{conn: c}
	l.ctx, l.stop = context.WithCancelCause(c.ctx)
	l.refresher.init(l)
	l.subscriber.live = l
	if l.client, err = client.Dial(ctx, l.config(spec, hint)); err != nil {
		l.stop(nil)
		return nil, nil, err
	}
	l.subscriber.start(ctx)
	l.refresher.discard() // The listing below covers every change announced so far.
	if list, err = listTools(ctx, l); list == nil || err != nil && l.died() {
		c.spawn(l.close) // Stopping a stalled process takes seconds that no caller should wait.
		if l.client.BlamesSession(err) {
			err = lostSessionError{err}
		}
		return nil, nil, err
	}
	return l, list, nil
}

func (l *liveClient) config(spec *Spec, hint string) *client.Config {
	c, opts := l.conn, &l.conn.pool.opts
	cfg := &client.Config{
		Name: opts.ClientName, Version: opts.ClientVersion, Capabilities: spec.Capabilities,
		Pin: spec.ProtocolVersion, Hint: hint, LogLevel: spec.LogLevel,
		MaxMessageBytes: opts.Limits.MessageBytes, MaxDepth: opts.Limits.JSONDepth, StderrTailBytes: opts.Limits.StderrBytes,
		Logger: c.logger, Redact: c.explainer.secrets.Text, Background: c.spawn,
		OnNotification: l.onNotification, OnRequest: l.onRequest, OnGap: l.onGap,
	}
	if opts.Tap != nil {
		cfg.Tap = func(kind, text string) { opts.Tap(c.key.tenant, spec.Name, kind, c.explainer.secrets.Traffic(text)) }
	}
	switch {
	case spec.Launch != nil:
		cfg.Launch = func(ctx context.Context) (*proc.Process, error) {
			return spec.Launch(ctx, c.key.tenant, func(r Refusal) { reportRefusal(c, r) })
		}
	case spec.HTTP != nil:
		cfg.URL, cfg.HTTPKind, cfg.RoundTripper = spec.HTTP.URL, spec.HTTP.Kind, cfg.Tap.Watch(c.credentials.roundTripper())
	default:
		cfg.Transport = spec.Transport
	}
	return cfg
}

// run lists again when asked to, and closes the client when it dies or is dropped.
func (l *liveClient) run() {
	for l.ctx.Err() == nil {
		select {
		case <-l.refresher.requested:
			l.refresher.refresh()
		case <-l.conn.rootsChanged:
			l.client.RootsChanged()
		case <-l.client.Done():
			l.conn.reconnector.checkLive()
			l.stop(nil)
		case <-l.ctx.Done():
		}
	}
	if errors.Is(context.Cause(l.ctx), errSuperseded) {
		_ = l.requests.Wait(l.conn.ctx)
	}
	if hint := l.client.NextHint(); hint != l.client.Info().Hint {
		l.conn.reconnector.setHint(hint)
	}
	l.close()
}

func (l *liveClient) died() bool {
	select {
	case <-l.client.Done():
		return true
	default:
		return false
	}
}

func (l *liveClient) close() {
	l.stop(nil)
	l.client.Close()
}

// onNotification runs on the connection's reading goroutine, so it never waits.
func (l *liveClient) onNotification(method string, params json.RawMessage) {
	switch c := l.conn; method {
	case "notifications/tools/list_changed":
		l.refresher.request()
		c.users.announced(method, params)
	case "notifications/resources/list_changed", "notifications/prompts/list_changed":
		c.reconnector.newEpoch()
		c.users.announced(method, params)
	case "notifications/resources/updated":
		c.reconnector.newEpoch()
		c.users.resourceUpdated(rawjson.StringAt(params, "uri"))
	case "notifications/elicitation/complete":
		c.router.linkCompleted(rawjson.StringAt(params, "elicitationId"))
		c.users.announced(method, params)
	case "notifications/message":
		log := readLog(params, c.explainer.secrets)
		c.logger.Debug("the server logged a message", "server_level", log.Level, "data", string(log.Data))
		for h := range c.users.all {
			if c.mayShowLogsTo(h.tenant) {
				h.subscriber.Logged(log)
			}
		}
	}
}

// onGap says that notifications may have been lost. That happens to every quiet
// stream once a minute, so nothing is read again until it is needed.
func (l *liveClient) onGap(info client.Info) {
	capabilities := info.Capabilities
	if rawjson.BoolAt(capabilities, "tools", "listChanged") {
		l.refresher.mayHaveMissed.Store(true)
	}
	if rawjson.BoolAt(capabilities, "prompts", "listChanged") || rawjson.BoolAt(capabilities, "resources", "listChanged") ||
		rawjson.BoolAt(capabilities, "resources", "subscribe") {
		l.conn.reconnector.newEpoch()
	}
}

// maxLogBytes bounds the data of one log message.
const maxLogBytes = 64 << 10

func readLog(params json.RawMessage, secrets *redact.Set) Log {
	log := Log{
		Level:  termtext.Clip(rawjson.StringAt(params, "level"), 32),
		Logger: termtext.Clip(secrets.Text(rawjson.StringAt(params, "logger")), 256),
	}
	switch data := rawjson.Get(params, "data"); {
	case data == nil:
		log.Data = json.RawMessage("null")
	case len(data) > maxLogBytes:
		log.Data = rawjson.Quote(termtext.Clip(secrets.Text(string(data)), maxLogBytes))
	default:
		log.Data = maskJSON(secrets, data)
	}
	return log
}

// maskJSON masks the secrets in a value. If that breaks the JSON, it becomes a string.
func maskJSON(secrets *redact.Set, data json.RawMessage) json.RawMessage {
	masked := secrets.Text(string(data))
	if masked == string(data) || json.Valid([]byte(masked)) {
		return slices.Clip([]byte(masked))
	}
	return rawjson.Quote(masked)
}

// onRequest answers a request that a legacy server sent on its own.
func (l *liveClient) onRequest(ctx context.Context, req *client.ServerRequest) (json.RawMessage, error) {
	c := l.conn
	if req.Method == MethodRoots && !c.spec.Load().AsksForRoots { // A shared connection's are part of its key, so all users agree.
		return listRoots(c.spec.Load())
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	q := &Question{Method: req.Method, Params: req.Params, conn: c}
	answerer, done := c.router.route(q, l, req.Tag, abandon)
	if answerer == nil {
		c.logger.Warn("a request from the server could not be tied to one conversation, and was cancelled", "method", termtext.Clip(req.Method, 64))
		return unanswered(req.Method)
	}
	defer done()
	answer, err := q.askOf(ctx, answerer)
	if errors.Is(err, errkind.ErrClosed) {
		return unanswered(req.Method)
	}
	if task := rawjson.Get(req.Params, "_meta", relatedTaskKey); task != nil && err == nil {
		answer = rawjson.Set(answer, "_meta", rawjson.Set(rawjson.Get(answer, "_meta"), relatedTaskKey, task))
	}
	if _, ok := errors.AsType[*jsonrpc.Error](err); err != nil && !ok {
		c.logger.Warn("a request from the server failed", "method", termtext.Clip(req.Method, 64), "error", err)
		err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the host could not answer"}
	}
	return answer, err
}
