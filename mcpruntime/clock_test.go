package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// timedRig runs a go-sdk tool in memory, for a test with a fake clock. A call may
// be silent for a minute, and last for ten.
func timedRig(t *testing.T, version string, act func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error), tunings ...tuning) *rig {
	t.Helper()
	sdk := mcp.NewServer(&mcp.Implementation{Name: "timed"}, nil)
	sdk.AddTool(&mcp.Tool{Name: "act", InputSchema: json.RawMessage(`{"type":"object"}`)}, act)
	server := mcptest.NewServer(sdk).Declare("srv")
	server.ProtocolVersion, server.CallTimeout, server.MaxCallDuration = version, time.Minute, 10*time.Minute
	return rigFor(t, newManager(t, nil), server, testserver.Notes{}, tunings...)
}

func spend(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func thinking(d time.Duration, answer elicitation.Response) elicitation.ReviewerFunc {
	return func(ctx context.Context, _ *elicitation.Request) (elicitation.Response, error) {
		return answer, spend(ctx, d)
	}
}

// wantEnd makes the call, and checks when it ends and which timeout ends it, if any.
func (r *rig) wantEnd(after time.Duration, setting string) {
	r.t.Helper()
	began := time.Now()
	res := r.call("act", "")
	got := ""
	if timeout, ok := errors.AsType[*mcpruntime.TimeoutError](res.Err); ok && res.MayHaveRun {
		got = timeout.Setting
	}
	if took := time.Since(began); took != after || got != setting || (res.Err == nil) != (setting == "") {
		r.t.Errorf("it ended after %v with %v; want %v and %q", took, res.Err, after, setting)
	}
}

func TestSilenceProgressAndTheOverallCap(t *testing.T) {
	for name, c := range map[string]struct {
		reports int
		silence time.Duration
		after   time.Duration
		setting string
	}{
		"silent":           {0, time.Hour, time.Minute, "CallTimeout"},
		"reporting":        {6, time.Second, 271 * time.Second, ""},
		"falling silent":   {2, time.Hour, 150 * time.Second, "CallTimeout"},
		"reporting always": {1000, 0, 10 * time.Minute, "MaxCallDuration"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				timedRig(t, "", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					for i := 0; i < c.reports && spend(ctx, 45*time.Second) == nil; i++ {
						_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: float64(i)})
					}
					return &mcp.CallToolResult{}, spend(ctx, c.silence)
				}, unapproved).wantEnd(c.after, c.setting)
			})
		})
	}
}

func TestTheClockStopsWhileSomebodyThinks(t *testing.T) {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		for work, setting := range map[time.Duration]string{30 * time.Second: "", time.Hour: "CallTimeout"} {
			synctest.Test(t, func(t *testing.T) {
				r := timedRig(t, version, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					if req.Params.InputResponses == nil { // go-sdk asks a legacy client in the old way.
						return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": &mcp.ElicitParams{Message: "Sure?"}}}, nil
					}
					return &mcp.CallToolResult{}, spend(ctx, work)
				}, withPrompter(thinking(time.Hour, sayYes)), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
					o.Reviewer = thinking(80*time.Second, elicitation.Response{})
				})
				// An hour to approve, and then the reviewer and an hour for the server's question.
				r.wantEnd(2*time.Hour+80*time.Second+min(work, time.Minute), setting)
			})
		}
	}
}

func TestTheServersWordThatALinkIsDone(t *testing.T) {
	for id, after := range map[string]time.Duration{"e1": 100 * time.Millisecond, "unknown": 250 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			first := make(chan struct{}, 1)
			timedRig(t, testserver.Legacy, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				select {
				case first <- struct{}{}:
				default:
					return &mcp.CallToolResult{}, nil
				}
				time.AfterFunc(100*time.Millisecond, func() {
					_ = req.Session.NotifyElicitationComplete(context.WithoutCancel(ctx), &mcp.ElicitationCompleteParams{ElicitationID: id})
				})
				return nil, &jsonrpc.Error{Code: mcp.CodeURLElicitationRequired, Data: json.RawMessage(`{"elicitations":[` + linkParams + `]}`)}
			}, unapproved, withPrompter(answering(sayYes, nil))).wantEnd(after, "")
		})
	}
}

func TestALinkThatIsStillRequiredIsAskedAboutAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		person := mcptest.NewReviewer(sayYes, sayNo)
		r := timedRig(t, testserver.Legacy, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: mcp.CodeURLElicitationRequired, Data: json.RawMessage(`{"elicitations":[` + linkParams + `]}`)}
		}, unapproved, withPrompter(person))
		began := time.Now()
		wantDenial(t, r.call("act", ""), mcpruntime.DeniedDeclined)
		if asked, took := person.Asked(), time.Since(began); len(asked) != 2 || took.Truncate(time.Minute) != 10*time.Minute {
			t.Errorf("asked %d times in %v, want twice in 10 minutes", len(asked), took)
		}
	})
}
