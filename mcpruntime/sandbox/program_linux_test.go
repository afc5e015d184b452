package sandbox

import (
	"strings"
	"testing"
)

func TestRuntimesUnderTheHomeWork(t *testing.T) {
	l := newLab(t)
	secrets := []string{".nvm/versions/node/v1/etc/npmrc", ".local/share/keyrings/login", ".local/bin/other", ".cargo/credentials.toml", "Downloads/tax.pdf", "bin/other"}
	peek := ""
	for _, name := range secrets {
		peek += "cat " + l.file("me/"+name, "SECRET ") + " 2>/dev/null\n"
	}
	for name, text := range map[string]string{
		".nvm/versions/node/v1/bin/node":                  "#!/bin/sh\n. \"$1\"",
		".nvm/versions/node/v1/lib/node_modules/s/cli.js": "#!/usr/bin/env node\ncat ROOT/me/.nvm/versions/node/v1/lib/node_modules/dep/x\n" + peek,
		".nvm/versions/node/v1/lib/node_modules/dep/x":    "works",
		".pyenv/shims/python3":                            "#!/bin/sh\nexec ~/.pyenv/versions/3/bin/python3",
		".pyenv/versions/3/bin/python3":                   "#!/bin/sh\nprintf works\n" + peek,
		".local/share/uv/python/cpython/bin/python":       "#!/bin/sh\ncat ROOT/me/.local/share/uv/python/cpython/lib/os.py\n" + peek,
		".local/share/uv/python/cpython/lib/os.py":        "works",
		".local/share/uv/tools/t/bin/tool":                "#!ROOT/me/.local/share/uv/tools/t/bin/python\n",
		".local/bin/uvx":                                  "#!/bin/sh\nexec ROOT/me/.local/bin/uv",
		".local/bin/uv":                                   "#!/bin/sh\nexec $UV_PYTHON_INSTALL_DIR/cpython/bin/python",
		".cargo/bin/server":                               "#!/bin/sh\nprintf works\n" + peek,
		"bin/wrapper":                                     "#!/bin/sh\nexec python3",
		"Downloads/server.js":                             "printf works\n" + peek,
		"src/server/package.json":                         "works",
		"src/server/dist/index.js":                        "cat ROOT/me/src/server/package.json\n" + peek,
	} {
		l.file("me/"+name, text)
	}
	l.link("me/.nvm/versions/node/v1/bin/server", "../lib/node_modules/s/cli.js")
	l.link("me/.local/share/uv/tools/t/bin/python", "ROOT/me/.local/share/uv/python/cpython/bin/python")
	l.link("me/.local/bin/tool", "ROOT/me/.local/share/uv/tools/t/bin/tool")
	l.link("me/app/.venv/bin/python", "ROOT/me/.local/share/uv/python/cpython/bin/python")
	env := map[string]string{"PATH": strings.ReplaceAll("~/.nvm/versions/node/v1/bin:~/.pyenv/shims:~/.local/bin:/usr/bin:/bin", "~", l.path("me"))}

	for _, line := range []string{
		"server", "python3", "tool", "uvx", ".venv/bin/python", "../.cargo/bin/server", "../bin/wrapper", "node ../Downloads/server.js", "node ../src/server/dist/index.js",
	} {
		words := strings.Fields(line)
		if got := l.output(&policy{}, env, words[0], words[1:]...); got != "works" {
			t.Errorf("%s: got %q", line, got)
		}
	}
	if got := l.output(nil, env, "server"); strings.Count(got, "SECRET") != len(secrets) {
		t.Errorf("unconfined: got %q", got)
	}
}

func TestAServerCannotChooseWhatCountsAsItsProgram(t *testing.T) {
	l := newLab(t)
	deploy := l.file("me/ops/bin/deploy", "#!/bin/sh\n# SECRET")
	l.link("me/app/bin/node", deploy)
	l.file("me/app/bin/server", "#!/usr/bin/env -S -u "+deploy+" sh\ncat "+deploy)
	env := map[string]string{"PATH": l.path("me/app/bin") + ":/usr/bin:/bin"}
	l.contains(l.output(&policy{AllowWrite: []string{"."}}, env, "server"), "No such file")
	l.contains(l.output(nil, env, "server"), "SECRET")
}
