package proc

import (
	"errors"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func fakeFinder(windows bool, programs ...string) finder {
	return finder{windows: windows, probe: func(path string) error {
		if path == "/plain/srv" {
			return fs.ErrPermission
		}
		if slices.Contains(programs, path) {
			return nil
		}
		return fs.ErrNotExist
	}}
}

func TestFind(t *testing.T) {
	unix := fakeFinder(false, "/a/srv", "/b/srv", "/bin/ls", "/work/./srv", "/work/bin/x", "/work/local", "./local", "local")
	windows := fakeFinder(true, `C:\node\npx`, `C:\node\npx.cmd`, `C:\node\npx.ps1`, `C:\both\x.exe`, `C:\both\x.cmd`,
		`C:\a;b\y.exe`, `D:\w\bin\srv.cmd`, `D:\w\local.exe`, `C:\py\python3.12.exe`, `\\host\share\s.exe`)
	for _, c := range []struct {
		f                  finder
		command, env, want string
	}{
		{unix, "srv", "PATH=/b:/a", "/b/srv"},
		{unix, "srv", "PATH=/a|PATH=/b/", "/b/srv"},
		{unix, "srv", "PATH=/plain:/a", "/a/srv"},
		{unix, "srv", "Path=/a", ""},
		{unix, "ls", "", "/bin/ls"},
		{unix, "ls", "PATH=", ""},
		{unix, "local", "PATH=.::/a", ""},
		{unix, "./srv", "PATH=/a", "/work/./srv"},
		{unix, "bin/x", "", "/work/bin/x"},
		{unix, "/a/srv", "", "/a/srv"},
		{unix, " ", "", ""},
		{windows, "npx", `Path=C:\x;;C:\node\`, `C:\node\npx.cmd`},
		{windows, "npx", `PATH=C:\node|PathExt=.PS1;.CMD`, `C:\node\npx.cmd`},
		{windows, "npx", `PATH=C:\node|PATHEXT=.EXE`, ""},
		{windows, "npx.cmd", `PATH=C:\node|PATHEXT=.EXE`, `C:\node\npx.cmd`},
		{windows, `C:\node\npx`, "", `C:\node\npx.cmd`},
		{windows, "x", `PATH=C:/both`, `C:\both\x.exe`},
		{windows, "x", `PATH=C:\both|PATHEXT=.CMD;.EXE`, `C:\both\x.cmd`},
		{windows, "y", `PATH=C:\x;"C:\a;b"`, `C:\a;b\y.exe`},
		{windows, "python3.12", `PATH=C:\py`, `C:\py\python3.12.exe`},
		{windows, "bin/srv", "", `D:\w\bin\srv.cmd`},
		{windows, "local", `PATH=.;C:\node`, ""},
		{windows, `\\host\share\s`, "", `\\host\share\s.exe`},
	} {
		dir := "/work"
		if c.f.windows {
			dir = `D:\w`
		}
		got, err := c.f.find(c.command, dir, strings.Split(c.env, "|"))
		if got != c.want || (c.want == "") != errors.Is(err, exec.ErrNotFound) {
			t.Errorf("find(%q) with %s = %q, %v; want %q", c.command, c.env, got, err, c.want)
		}
	}
}

func TestFindSaysWhatToDo(t *testing.T) {
	for command, want := range map[string]string{
		"srv":                     "make it executable",
		"npx":                     "set PATH",
		"./gone":                  `relative to "/work"`,
		"/My Apps/srv":            `"/My Apps/srv": executable file not found; install it`,
		"npx server s3cret":       "the rest as args",
		"/bin/npx --token s3cret": "the rest as args",
	} {
		_, err := fakeFinder(false).find(command, "/work", []string{"PATH=/plain"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("find(%q): %v; want %q and no argument", command, err, want)
		}
	}
}
