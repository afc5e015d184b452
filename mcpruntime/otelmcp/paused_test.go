package otelmcp

import (
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

func TestAPauseIsNoError(t *testing.T) {
	l := newLab(t, Options{})
	s := l.session(mcpruntime.SessionOptions{Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()}})
	must(s.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__lab__write", Pause: true}))
	points, span := fmt.Sprint(l.finish()), l.spans.Ended()[0]
	if attrs := asMap(span.Attributes()); span.Status().Code == codes.Error || attrs["error.type"] != "" || attrs["mcpmoor.call.paused"] != "true" {
		t.Errorf("the span has %v and %v", span.Status(), attrs)
	}
	if strings.Contains(points, "error.type") || !strings.Contains(points, "mcpmoor.call.paused") {
		t.Errorf("the metrics are %s", points)
	}
}
