package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// uvStandard is uv's default index, and where that keeps its files.
var uvStandard = []string{"https://pypi.org", "https://files.pythonhosted.org"}

var (
	uvCredential = regexp.MustCompile(`^UV_INDEX_\w+_(USERNAME|PASSWORD)$`)
	uvIndexName  = regexp.MustCompile(`^[\w.-]+=`)
)

// uvIndexes holds lists of indexes, each URL or NAME=URL.
type uvIndexes struct{ main, extra []string }

// addUv passes the user's indexes on.
func (r *registries) addUv(s *server) error {
	user, err := usersUvIndexes(s)
	if err != nil {
		return err
	}
	if declared := uvIndexesIn(func(name string) string { return s.env[name] }); len(declared.main) == 0 && len(user.main) > 0 {
		s.env["UV_DEFAULT_INDEX"] = passedOnIndex(s, user.main[0])
	}
	if len(user.extra) > 0 {
		for i, index := range user.extra {
			user.extra[i] = passedOnIndex(s, index)
		}
		s.env.setDefault("UV_INDEX", strings.Join(user.extra, " "))
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if name == "UV_NATIVE_TLS" || name == "UV_SYSTEM_CERTS" || s.Sandbox.RegistryCredentials && uvCredential.MatchString(name) {
			s.env.setDefault(name, value)
		}
	}

	used := uvIndexesIn(func(name string) string { return s.env[name] })
	used.main = append(used.main, flagValues(s, "--default-index", "--index-url", "-i")...)
	used.extra = append(used.extra, flagValues(s, "--index", "--extra-index-url")...)
	for _, index := range append(used.extra, used.main...) {
		r.urls = append(r.urls, uvIndexName.ReplaceAllString(index, ""))
	}
	if len(used.main) == 0 || strings.Contains(used.main[0], uvStandard[0]+"/") {
		r.urls = append(r.urls, uvStandard...)
	}
	return nil
}

func passedOnIndex(s *server, index string) string {
	name := uvIndexName.FindString(index)
	return name + passedOn(s, index[len(name):])
}

func uvIndexesIn(getenv func(string) string) uvIndexes {
	return uvIndexes{
		main:  strings.Fields(cmp.Or(getenv("UV_DEFAULT_INDEX"), getenv("UV_INDEX_URL"))),
		extra: strings.Fields(getenv("UV_INDEX") + " " + getenv("UV_EXTRA_INDEX_URL")),
	}
}

// usersUvIndexes reads what uv would, the strongest first: the variables, the
// user's file, and the system's.
func usersUvIndexes(s *server) (uvIndexes, error) {
	indexes := uvIndexesIn(os.Getenv)
	files := []string{cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config") + "/uv/uv.toml", "/etc/uv/uv.toml"}
	if file := os.Getenv("UV_CONFIG_FILE"); file != "" {
		files = []string{file}
	}
	for _, file := range files {
		var config struct {
			IndexURL    string   `toml:"index-url"`
			Extra       []string `toml:"extra-index-url"`
			NativeTLS   bool     `toml:"native-tls"`
			SystemCerts bool     `toml:"system-certs"`
			Index       []struct {
				Name, URL         string
				Default, Explicit bool
			}
		}
		if err := toml.Unmarshal([]byte(strings.TrimPrefix(head(file, 1<<20), "\ufeff")), &config); err != nil {
			return indexes, fmt.Errorf("read uv's indexes from %s: %w", file, err)
		}
		for _, index := range config.Index {
			switch named := strings.TrimPrefix(index.Name+"="+index.URL, "="); {
			case index.Default:
				indexes.main = append(indexes.main, named)
			case !index.Explicit:
				indexes.extra = append(indexes.extra, named)
			}
		}
		indexes.main, indexes.extra = append(indexes.main, strings.Fields(config.IndexURL)...), append(indexes.extra, config.Extra...)
		if config.NativeTLS {
			s.env.setDefault("UV_NATIVE_TLS", "1")
		}
		if config.SystemCerts {
			s.env.setDefault("UV_SYSTEM_CERTS", "1")
		}
	}
	return indexes, nil
}
