package sandbox

import (
	"strings"
	"testing"
)

// runner starts the probe under the name of a package runner.
func (l *lab) runner(name string, p *policy, env map[string]string, args ...string) *probe {
	l.Helper()
	req := l.request(p)
	if !exists(l.path("me/tools/" + name)) {
		l.link("me/tools/"+name, req.Command)
	}
	req.Command, req.Args = l.path("me/tools/"+name), args
	for name, value := range env {
		req.Env[name] = value
	}
	return l.startAs(req)
}

const dumpSettings = `env; cat "$npm_config_userconfig" ~/.npmrc ~/.config/uv/uv.toml; true`

func TestNpmsRegistryIsPassedOnAndReachable(t *testing.T) {
	l := newLab(t)
	port, _ := l.site()
	t.Setenv("A_TOKEN", "token-SECRET")
	l.file("me/.npmrc", "\ufeff; mine\r\nregistry = http://u:password-SECRET@main.test"+port+"/ ; work\r\n@acme:registry=\"http://scope.test"+port+"\"\r\n"+
		"//main.test"+port+"/:_authToken=${A_TOKEN}\r\n//other.test/:_authToken=unrelated\r\n")
	l.file("me/app/.npmrc", "@evil:registry=http://project.test"+port)

	p := l.runner("npx", &policy{}, nil)
	p.can("fetch", "$npm_config_registry")
	p.can("fetch", "http://scope.test"+port)
	p.cannot("fetch", "http://project.test"+port)
	p.cannot("fetch", "http://127.0.0.1"+port)
	said := p.can("sh", dumpSettings)
	if l.contains(said, `@acme:registry="http://scope.test`); strings.Contains(said, "SECRET") {
		t.Errorf("it got credentials: %s", said)
	}
	said = l.runner("npx", &policy{RegistryCredentials: true}, nil).can("sh", dumpSettings)
	if l.contains(said, "token-SECRET", "password-SECRET"); strings.Contains(said, "unrelated") {
		t.Errorf("it got another host's credentials: %s", said)
	}

	l.start(&policy{}).cannot("fetch", "http://main.test"+port)
	l.runner("npx", &policy{DeniedDomains: []string{"main.test"}}, nil).cannot("fetch", "http://main.test"+port)
	l.runner("npx", &policy{}, nil, "--registry=http://flag.test"+port).can("fetch", "http://flag.test"+port)
	p = l.runner("npx", &policy{}, map[string]string{"NPM_CONFIG_REGISTRY": "http://entry.test" + port})
	p.can("fetch", "http://entry.test"+port)
	p.cannot("fetch", "http://main.test"+port)
	t.Setenv("NPM_CONFIG_REGISTRY", "http://variable.test"+port)
	l.contains(l.runner("npx", &policy{}, nil).can("sh", "echo $npm_config_registry"), "variable.test")
}

func TestAnNpmrcThatTheServerCanWriteCountsForNothing(t *testing.T) {
	l := newLab(t)
	port, _ := l.site()
	t.Setenv("A_TOKEN", "token-SECRET")
	l.file("me/app/tools/bin/node", "#!/bin/sh")
	l.file("me/app/tools/etc/npmrc", "registry=http://main.test"+port+"/${A_TOKEN}")
	env := map[string]string{"PATH": l.path("me/app/tools/bin") + ":/usr/bin:/bin"}
	l.runner("npx", &policy{}, env).can("fetch", "http://main.test"+port)
	l.file("me/tools/npm", "#!/bin/sh")
	p := l.runner("npx", &policy{AllowWrite: []string{"."}}, env)
	p.cannot("fetch", "http://main.test"+port)
	if strings.Contains(p.can("sh", dumpSettings), "SECRET") {
		t.Error("it got one of the host's variables")
	}
}

func TestNpmIsAskedOnceForItsDefault(t *testing.T) {
	l := newLab(t)
	port, _ := l.site()
	t.Setenv("npm_config_globalconfig", l.file("empty", ""))
	for _, answer := range []string{"default.test", "second.test"} {
		l.file("me/tools/npm", "#!/bin/sh\ntouch ROOT/escaped; echo http://"+answer+port+"/")
		l.runner("npx", &policy{}, nil).can("fetch", "http://default.test"+port)
	}
	l.runner("npx", &policy{AllowWrite: []string{"../tools"}, AllowRead: []string{l.request(nil).Command}}, nil).cannot("fetch", "http://default.test"+port)
	if exists(l.path("escaped")) {
		t.Error("npm ran unconfined")
	}
}

func TestUvsIndexesArePassedOnAndReachable(t *testing.T) {
	l := newLab(t)
	port, _ := l.site()
	t.Setenv("UV_INDEX_EXTRA_PASSWORD", "variable-SECRET")
	l.file("me/.config/uv/uv.toml", `index = [{url = "http://u:url-SECRET@main.test`+port+`/simple", default = true}, {name = "extra", url = "http://extra.test`+port+`"}]`)
	p := l.runner("uvx", &policy{}, nil)
	p.can("fetch", "$UV_DEFAULT_INDEX")
	p.can("fetch", "http://extra.test"+port)
	p.cannot("fetch", "http://other.test"+port)
	said := p.can("sh", dumpSettings)
	if l.contains(said, "UV_INDEX=extra=http://extra.test"); strings.Contains(said, "SECRET") {
		t.Errorf("it got credentials: %s", said)
	}
	l.contains(l.runner("uvx", &policy{RegistryCredentials: true}, nil).can("sh", "env"), "url-SECRET", "variable-SECRET")
	t.Setenv("UV_INDEX_URL", "http://variable.test"+port)
	l.runner("uvx", &policy{}, nil).can("fetch", "http://variable.test"+port)

	project := l.file("me/src/server/pyproject.toml", "")
	l.runner("uv", &policy{}, nil, "--directory", "../src/server", "run", "server").can("read", project)

	l.file("me/.config/uv/uv.toml", "index = [")
	req := l.request(&policy{})
	req.Command = l.path("me/tools/uvx")
	l.refuses(req, "uv.toml")
}
