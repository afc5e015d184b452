package sandbox

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Of a child's usual environment, a confined server gets only these.
var (
	plainVariables = []string{"LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TZ"}
	// Each names a file of trusted certificates, which the server may read.
	trustVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}
)

type environment map[string]string

func newEnvironment(stdio *mcpruntime.Stdio) environment {
	env := environment{}
	for _, entry := range proc.Environ(nil, stdio.Unset...) {
		if name, value, _ := strings.Cut(entry, "="); slices.Contains(plainVariables, name) || slices.Contains(trustVariables, name) {
			env[name] = value
		}
	}
	maps.Copy(env, stdio.Env)
	// No other proxy can be reached from inside.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"} {
		env[name] = "http://" + confine.ProxyAddress
	}
	env.setDefault("NODE_USE_ENV_PROXY", "1")
	return env
}

// setDefault sets a variable that the server's declaration has not.
func (e environment) setDefault(name, value string) {
	if _, set := e[name]; !set {
		e[name] = value
	}
}

func (e environment) list() (list []string) {
	for name, value := range e {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
