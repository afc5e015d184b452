package main

import "testing"

func TestResourcesAndPrompts(t *testing.T) {
	_, toolsOnly := child(t, "plain")
	l := newLab(t, object{"lib": library(), "s": toolsOnly, "gone": object{"command": "no-such-program"}})

	out, errs := l.run(0, "resources")
	equal(t, squeeze(out), "SERVER URI TYPE NAME lib lib://hours text/plain hours lib lib://map image/png map lib lib://books/{id} book")
	contains(t, errs, "no-such-program")
	out, _ = l.run(0, "resources", "--json")
	contains(t, out, `"server":"lib"`, `"uriTemplate":"lib://books/{id}"`)
	equal(t, len(decode[reply](t, out).Problems), 1)

	out, errs = l.run(0, "prompts", "lib")
	equal(t, squeeze(out+errs), "SERVER PROMPT ARGUMENTS DESCRIPTION lib review title [tone] Reviews a book.")
	out, _ = l.run(0, "prompts", "s", "--json")
	equal(t, out, `{"prompts":[],"problems":[]}`+"\n")
	l.run(exitFailed, "resources", "gone")
}

func TestRead(t *testing.T) {
	l := newLab(t, object{"lib": library()})
	out, _ := l.run(0, "read", "lib", "lib://hours")
	equal(t, out, "9 to 5\n")
	out, _ = l.run(0, "read", "lib", "lib://map")
	equal(t, out, "[resource lib://map: image/png, 3 bytes]\n")
	out, _ = l.run(0, "read", "lib", "lib://map", "--raw")
	equal(t, out, "\x00\x1b\xff")
	out, _ = l.run(0, "read", "lib", "lib://map", "--json")
	contains(t, out, `{"contents":[{"uri":"lib://map"`, `"blob":"ABv/"`)
	_, errs := l.run(exitFailed, "read", "lib", "lib://nothing")
	contains(t, errs, "not found")
	l.run(exitUsage, "read", "lib", "lib://map", "--raw", "--json")
}
