package main

import "testing"

func TestServeConfinesItsServers(t *testing.T) {
	l := scriptedLab(t, `cat ../key >/dev/null && exit 3`, false)
	l.write("key", "key")
	contains(t, serveOnStdio(l, nil, "--yes", "--sandbox").call("s__echo", object{"n": 7}), `{"n":7}`)
	contains(t, serveOnStdio(l, nil, "--yes").call("s__echo", object{"n": 7}), "exited with code 3")
}
