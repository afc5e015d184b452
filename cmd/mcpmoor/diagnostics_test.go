package main

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

func TestVerboseAsksAModernServerForItsLog(t *testing.T) {
	server := &testserver.Server{Version: testserver.Modern, Capabilities: `{"tools":{},"logging":{}}`,
		Act: func(r *testserver.Request) (string, error) {
			if r.Meta[mcp.MetaKeyLogLevel] != nil { //nolint:staticcheck // deprecated, but still the way to ask
				r.Server.Note("asked", "")
				r.Notify("notifications/message", `{"level":"error","data":"the disk is full"}`)
			}
			return testserver.Text("done"), nil
		}}
	l := newLab(t, object{"s": object{"url": server.Listen(t)}})
	l.run(0, "call", "--yes", "--server", "s", "act")
	_, errs := l.run(0, "call", "--yes", "--server", "s", "act", "--verbose")
	contains(t, errs, "the disk is full")
	equal(t, len(server.Noted("asked")), 1)
}

func TestAServersErrorKeepsItsCodeAndData(t *testing.T) {
	server := &testserver.Server{Act: testserver.Fail(-32602, "Invalid params", `{"hint":"use YYYY-MM-DD"}`)}
	l := newLab(t, object{"s": object{"url": server.Listen(t)}})
	out, _ := l.run(exitFailed, "call", "--yes", "--server", "s", "act", "--json")
	got := decode[struct {
		Error struct {
			Code int
			Data struct{ Hint string }
		}
	}](t, out).Error
	equal(t, got.Code, -32602)
	equal(t, got.Data.Hint, "use YYYY-MM-DD")
}
