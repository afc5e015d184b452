package sandbox

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// addNpm passes the user's registries on. It calls standard if the main one is not set.
func (r *registries) addNpm(s *server, standard func() string) {
	user, declared := usersNpmConfig(s), npmVariables(s.env.list())
	passed := map[string]string{}
	for key, value := range user {
		switch {
		case isNpmRegistry(key):
			passed[key] = passedOn(s, value)
		case key == "cafile":
			passed[key], r.readable = value, append(r.readable, value)
		case key == "strict-ssl", key == "ca", key == "ignore-scripts":
			passed[key] = value
		}
	}
	effective := maps.Clone(passed)
	maps.Copy(effective, declared)
	for _, address := range flagValues(s, "--registry") {
		effective["registry"] = address
	}
	for key, address := range effective {
		if isNpmRegistry(key) {
			r.urls = append(r.urls, address)
		}
	}
	if effective["registry"] == "" {
		r.urls = append(r.urls, standard())
	}
	for key, value := range user {
		if s.Sandbox.RegistryCredentials && isCredentialFor(key, r.urls) {
			passed[key] = value
		}
	}

	file := confine.Mount{Kind: confine.Text, Path: confine.OwnDir + "/npmrc"}
	for _, key := range slices.Sorted(maps.Keys(passed)) {
		file.Source += key + "=" + strconv.Quote(passed[key]) + "\n"
	}
	r.files = append(r.files, file)
	if declared["userconfig"] == "" {
		s.env["npm_config_userconfig"] = file.Path
	}
	// Not every runner reads that file. The variable would beat a project's own choice, though.
	inProject := slices.ContainsFunc(settings(s.dir+"/.npmrc"), func(setting [2]string) bool { return setting[0] == "registry" })
	if passed["registry"] != "" && declared["registry"] == "" && !inProject {
		s.env["npm_config_registry"] = passed["registry"]
	}
}

func isNpmRegistry(key string) bool { return key == "registry" || strings.HasSuffix(key, ":registry") }

// isCredentialFor reports whether a key such as //HOST/:_authToken belongs to one of the registries.
func isCredentialFor(key string, registries []string) bool {
	return slices.ContainsFunc(registries, func(address string) bool {
		u, err := url.Parse(address)
		return err == nil && strings.HasPrefix(key, "//"+u.Host+"/")
	})
}

var npmReference = regexp.MustCompile(`\$\{[^${}]+\}`)

// usersNpmConfig reads what npm would: the global file, the user's, and then the variables.
func usersNpmConfig(s *server) map[string]string {
	variables, config := npmVariables(os.Environ()), map[string]string{}
	node := s.lookPath("node")
	global := cmp.Or(variables["prefix"], filepath.Dir(filepath.Dir(resolve(node).path))) + "/etc/npmrc"
	if s.canChange(global) || variables["prefix"] == "" && s.canChange(node) {
		global = "" // It could open an address, and name any of the host's variables.
	}
	for _, file := range []string{
		"/etc/npmrc", cmp.Or(variables["globalconfig"], global), cmp.Or(variables["userconfig"], os.Getenv("HOME")+"/.npmrc"),
	} {
		for _, setting := range settings(file) {
			config[setting[0]] = npmReference.ReplaceAllStringFunc(setting[1], func(reference string) string {
				return os.Getenv(strings.Trim(reference, "${}?"))
			})
		}
	}
	maps.Copy(config, variables)
	return config
}

// npmVariables returns the settings in an environment, by their keys.
func npmVariables(environ []string) map[string]string {
	const prefix = "npm_config_"
	config := map[string]string{}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" && strings.HasPrefix(strings.ToLower(name), prefix) {
			key := name[len(prefix):]
			if !strings.HasPrefix(key, "//") {
				key = strings.ReplaceAll(strings.ToLower(key), "_", "-")
			}
			config[key] = value
		}
	}
	return config
}

// npmDefault asks npm, confined, which registry it uses when none is set. That
// takes a fifth of a second, so the answer is kept. It returns "" if npm cannot say.
func (l *launcher) npmDefault(ctx context.Context, s *server) string {
	const keptFor = 30 * 24 * time.Hour
	npm := cmp.Or(s.lookPath(filepath.Dir(s.program)+"/npm"), s.lookPath("npm"))
	// The answer opens an address, so it must not come from a file that the server can write.
	if npm == "" || s.canChange(npm) {
		return ""
	}
	kept := filepath.Join(s.stateDir, "npm-"+digest.Of([]byte(npm)).String()[:16]+".url")
	if info, err := os.Stat(kept); err == nil && info.Size() > 0 && time.Since(info.ModTime()) < keptFor {
		return head(kept, 4096)
	}
	query, err := l.newServer(&mcpruntime.LaunchRequest{Tenant: s.Tenant, Server: "npm", StoreDirs: s.StoreDirs, Stdio: mcpruntime.Stdio{
		Command: npm, Args: []string{"config", "get", "registry", "--no-update-notifier"},
		Dir: "/", Env: map[string]string{"PATH": s.env["PATH"]}, Sandbox: &mcpruntime.SandboxPolicy{},
	}})
	if err != nil {
		return ""
	}
	p, err := l.start(ctx, query, &registries{})
	if err != nil {
		return ""
	}
	defer p.Stop()
	defer context.AfterFunc(ctx, p.Stop)()
	p.Listener.Close()
	said, _ := io.ReadAll(io.LimitReader(p.Stdout, 4096))
	address := strings.TrimSpace(string(said))
	if u, err := url.Parse(address); err != nil || u.Host == "" {
		return ""
	}
	_ = os.WriteFile(kept, []byte(address), 0o600) // If it fails, npm is asked again.
	return address
}
