package proc

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
)

// The variables that a child takes from the host.
const (
	unixBase = "HOME LOGNAME PATH SHELL USER LANG LC_ALL TERM TMPDIR TZ __CF_USER_TEXT_ENCODING " +
		"DISPLAY XAUTHORITY WAYLAND_DISPLAY XDG_RUNTIME_DIR"
	windowsBase = "PATH PATHEXT SHELL COMSPEC SYSTEMROOT WINDIR SYSTEMDRIVE USERNAME USERDOMAIN USERPROFILE " +
		"HOMEDRIVE HOMEPATH PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PROGRAMDATA LOCALAPPDATA APPDATA TEMP TMP " +
		"PROCESSOR_ARCHITECTURE"
	trustBase = "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS NODE_USE_ENV_PROXY"
	// proxyBase counts in lower case too.
	proxyBase = "HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY"
)

// Environ returns a child's environment, sorted: the few variables of the host
// that any program needs, less unset, and extra, which wins. On Windows names
// that differ only in case are one variable.
func Environ(extra map[string]string, unset ...string) []string {
	windows := runtime.GOOS == "windows"
	return environ(windows, func(name string) (string, bool) {
		if slices.ContainsFunc(unset, func(u string) bool { return u == name || windows && strings.EqualFold(u, name) }) {
			return "", false
		}
		return os.LookupEnv(name)
	}, extra)
}

func environ(windows bool, lookup func(string) (string, bool), extra map[string]string) []string {
	base := unixBase
	if windows {
		base = windowsBase
	}
	entries := map[string]string{}
	for name := range strings.FieldsSeq(base + " " + trustBase) {
		if value, ok := lookup(name); ok {
			entries[name] = name + "=" + value
		}
	}
	proxies := proxyBase
	if !windows {
		proxies += " " + strings.ToLower(proxyBase)
	}
	named := slices.Sorted(maps.Keys(extra))
	for name := range strings.FieldsSeq(proxies) {
		// Programs differ in the spelling that they prefer, so the host's must not
		// stand beside the entry's.
		overridden := slices.ContainsFunc(named, func(n string) bool { return strings.EqualFold(n, name) })
		if value, ok := lookup(name); ok && !overridden && !holdsPassword(value) {
			entries[name] = name + "=" + value
		}
	}
	for _, name := range named {
		key := name
		if windows {
			key = strings.ToUpper(name)
		}
		entries[key] = name + "=" + extra[name]
	}
	return slices.Sorted(maps.Values(entries))
}

// holdsPassword reports whether a proxy's address has user:password@ in it. It
// does not parse a URL, since people leave out the scheme and the escapes.
func holdsPassword(address string) bool {
	at := strings.LastIndexByte(address, '@')
	if at < 0 {
		return false
	}
	return strings.Contains(strings.Replace(address[:at], "://", "", 1), ":")
}

// getenv returns the value that a child started with env would see.
func getenv(windows bool, env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); key == name || windows && strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}
