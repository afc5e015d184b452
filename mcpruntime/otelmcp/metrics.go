package otelmcp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxCodes bounds the JSON-RPC and HTTP codes that label metrics.
const maxCodes = 32

// metrics has only histograms of durations: their counts are the counts.
type metrics struct {
	operation, call, question, dial, cacheWrite metric.Float64Histogram

	targets limited[endpoint]
	codes   limited[string]
}

func newMetrics(meter metric.Meter, maxTargets int) (*metrics, error) {
	var errs error
	seconds := func(name, description string, bounds ...float64) metric.Float64Histogram {
		bounds = append(bounds, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(bounds...))
		errs = errors.Join(errs, err)
		return h
	}
	m := &metrics{
		operation:  seconds("mcp.client.operation.duration", "Time from sending a tool call to a server until its answer."),
		call:       seconds("mcpmoor.call.duration", "Time of a whole tool call, with start-up and approval, whether or not it was sent."),
		question:   seconds("mcpmoor.question.duration", "Time that a question was with a reviewer or the person."),
		dial:       seconds("mcpmoor.dial.duration", "Time of an attempt to connect to a server and list its tools."),
		cacheWrite: seconds("mcpmoor.cache.write.duration", "Time to write a tool list to the cache.", 0.001, 0.002, 0.005),
		targets:    limited[endpoint]{limit: maxTargets},
		codes:      limited[string]{limit: maxCodes},
	}
	return m, errs
}

func (m *metrics) recordOperation(ctx context.Context, t *mcpruntime.Target, took time.Duration, err error) {
	m.observe(ctx, m.operation, took, err, m.callLabels(t))
}

func (m *metrics) record(ctx context.Context, e *mcpruntime.Event) {
	switch e.Kind {
	case mcpruntime.EventCallEnd:
		m.observe(ctx, m.call, e.Duration, e.Err, m.callLabels(&e.Call.Target))
	case mcpruntime.EventQuestionEnd:
		m.observe(ctx, m.question, e.Duration, e.Err, []attribute.KeyValue{
			attribute.String("mcpmoor.question.kind", string(e.Question.Kind)),
			attribute.String("mcpmoor.question.action", cmp.Or(string(e.Action), "none")),
		})
	case mcpruntime.EventDial:
		server := mcpruntime.Target{Server: e.Server, Origin: e.Status.Origin, Transport: e.Status.Transport}
		m.observe(ctx, m.dial, e.Duration, e.Err, m.labels(endpointOf(&server)))
	case mcpruntime.EventCacheWrite:
		m.observe(ctx, m.cacheWrite, e.Duration, e.Err, nil)
	}
}

func (m *metrics) observe(ctx context.Context, h metric.Float64Histogram, took time.Duration, err error, labels []attribute.KeyValue) {
	f := failureOf(err)
	if f.errorType != "" && f.errorType != errorKind(err) && !m.codes.admit(f.errorType) {
		f = failure{errorType: errorKind(err)}
	}
	h.Record(ctx, took.Seconds(), metric.WithAttributes(slices.Concat(labels, f.attributes())...))
}

func (m *metrics) callLabels(t *mcpruntime.Target) []attribute.KeyValue {
	if !resolved(t) {
		return operationAttributes(t)
	}
	return append(m.labels(endpointOf(t)), operationAttributes(t)...)
}

func (m *metrics) labels(e endpoint) []attribute.KeyValue {
	if m.targets.admit(e) {
		return e.attributes()
	}
	rest := endpoint{server: other}
	if e.tool != "" {
		rest.tool = other
	}
	return rest.attributes()
}

// limited admits the first distinct values that it sees, and no others.
type limited[T comparable] struct {
	limit int

	mu   sync.Mutex
	seen map[T]bool
}

func (l *limited[T]) admit(value T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[T]bool{}
	}
	if len(l.seen) < l.limit {
		l.seen[value] = true
	}
	return l.seen[value]
}
