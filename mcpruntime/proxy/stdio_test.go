package proxy_test

import (
	"strings"
	"testing"
)

func TestBadLinesCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	f := newFront(t, trusting(), nil)
	input := "{\n\n" + strings.Repeat("x", 16<<20+1) + "\r\n" + `{"id":1}` + "\n" + `{"jsonrpc":"2.0","id":2,"method":"tools/list"}` + "\n" +
		`[{"jsonrpc":"2.0","id":3,"method":"ping"},{"jsonrpc":"2.0","id":"4","method":"ping"}]`
	var out strings.Builder
	equal(t, "ServeStdio", f.ServeStdio(t.Context(), strings.NewReader(input), &out), nil)
	contains(t, out.String(), "-32700", "larger than 16777216 bytes", "not a JSON-RPC 2.0", "begin with initialize",
		`[{"jsonrpc":"2.0","id":3,"result":{}},{"jsonrpc":"2.0","id":"4","result":{}}]`)
}

func TestAClientThatFallsBackToInitializeHasEachServerOnce(t *testing.T) {
	t.Parallel()
	server, _ := child(t, "s", "plain")
	f := newFront(t, trusting(server), nil)
	c := f.stdio(modern, `{}`)
	contains(t, c.do("server/discover", `{}`), "supportedVersions")
	c.send([]byte(`{"jsonrpc":"2.0","id":"old","method":"initialize"}`))
	c.send([]byte(`{"jsonrpc":"2.0","id":"call","method":"tools/call","params":{"name":"s__act"}}`))
	eventually(t, "the call's result", func() bool { return len(c.got("")) == 2 })
	equal(t, "servers", f.manager.Stats().Connections, 1)
}
