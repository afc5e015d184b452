package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

const (
	claudeManifest = ".claude-plugin/plugin.json"
	geminiManifest = "gemini-extension.json"
	// defaultPluginFile holds the servers of a plugin whose manifest names none.
	defaultPluginFile = ".mcp.json"
)

// manifestPaths are where a plugin's manifest may be, under its root.
var manifestPaths = []string{".codex-plugin/plugin.json", claudeManifest, ".cursor-plugin/plugin.json", ".plugin/plugin.json", ".github/plugin/plugin.json"}

// pluginRootOf returns the root of the plugin whose manifest is at path, or "" if
// that is not a manifest's path.
func pluginRootOf(path string) string {
	for _, name := range append(slices.Clone(manifestPaths), "plugin.json", geminiManifest) {
		if strings.HasSuffix(slashed(path), "/"+name) {
			return filepath.Clean(path[:len(path)-len(name)])
		}
	}
	return ""
}

// enclosingPlugin returns the root of the plugin that a file in dir belongs to, or "".
func (l *loader) enclosingPlugin(dir string) string {
	if l.opts.NoFileReferences || dir == "" {
		return ""
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, name := range manifestPaths {
			if _, err := os.Stat(filepath.Join(dir, filepath.FromSlash(name))); err == nil {
				return dir
			}
		}
	}
	return ""
}

// noFiles is the folder of a plugin whose manifest may name no other file.
type noFiles struct{}

func (noFiles) Open(string) (fs.File, error) {
	return nil, fmt.Errorf("the manifest names a file, which this host does not allow: %w", fs.ErrNotExist)
}

// namedPlugin returns the sources of a manifest that was given as a file.
func (l *loader) namedPlugin(manifest *source, root string) []*source {
	p := &Plugin{ID: cmp.Or(manifest.root.Get("name").Str(), filepath.Base(root)), FS: os.DirFS(root), Root: root}
	p.DataDir, _ = l.opts.Env.lookup("CLAUDE_PLUGIN_DATA")
	if l.opts.NoFileReferences {
		p.FS = noFiles{}
	}
	manifest.plugin, manifest.named, manifest.origin.PluginID = p, true, p.ID
	manifest.dir, manifest.workspace = root, cmp.Or(l.opts.Env.Dir, root)
	sources, err := l.followManifest(manifest)
	if err != nil {
		l.reportPlugin(manifest, err)
	}
	return sources
}

// openPlugin finds a plugin's servers. One that has none is not at fault. After
// an error, src names the file that caused it.
func (l *loader) openPlugin(src *source) ([]*source, error) {
	p := src.plugin
	if p.ID == "" || p.FS == nil {
		return nil, errors.New("a plugin needs both an ID and an FS")
	}
	names := manifestPaths
	if _, err := fs.Stat(p.FS, defaultPluginFile); err != nil && p.File == "" {
		names = append(slices.Clone(names), geminiManifest)
	}
	for _, name := range names {
		err := l.openInPlugin(src, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if name == geminiManifest {
			src.dialect = Gemini
		}
		break
	}
	return l.followManifest(src)
}

// followManifest returns the sources that the manifest in src gives its plugin.
func (l *loader) followManifest(src *source) (sources []*source, _ error) {
	p, manifest, inline := src.plugin, src.root, *src
	src.manifest = manifest
	src.origin.PluginName = cmp.Or(p.Name, manifest.Get("interface", "displayName").Str(), manifest.Get("name").Str(), p.ID)
	inline.manifest, inline.origin = manifest, src.origin
	declared := manifest.Get(commonRoot)
	if p.File != "" {
		declared = configdoc.NewString(p.File)
	}
	// Claude Code adds the manifest's servers to those of the default file.
	if declared == nil && src.dialect != Gemini || src.named && strings.HasSuffix(slashed(src.path), claudeManifest) {
		if err := l.openInPlugin(src, defaultPluginFile); err == nil {
			sources = append(sources, new(*src))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	items := []*configdoc.Value{declared}
	if declared.Is(configdoc.List) {
		items = declared.Items
	}
	for _, item := range items {
		switch {
		case item.Is(configdoc.String):
			if err := l.openInPlugin(src, item.Text); err != nil {
				return nil, err
			}
			sources = slices.DeleteFunc(sources, func(s *source) bool { return s.origin.File == src.origin.File })
			sources = append(sources, new(*src))
		case item != nil:
			inline.root = configdoc.NewObject().Append(commonRoot, item)
			inline.root.Members = append(inline.root.Members, slices.DeleteFunc(slices.Clone(manifest.All()),
				func(m configdoc.Member) bool { return m.Key != "excludeTools" })...)
			sources = append(sources, new(inline))
		}
	}
	return sources, nil
}

// openInPlugin makes src stand for one of its plugin's files.
func (l *loader) openInPlugin(src *source, name string) error {
	name = strings.TrimPrefix(name, "${CLAUDE_PLUGIN_ROOT}/")
	src.origin.File = under(src.plugin.Root, filepath.FromSlash(name))
	data, err := l.readInPlugin(src.plugin, name)
	if err != nil {
		return err
	}
	doc, err := configdoc.Parse(data, configdoc.JSON)
	if err == nil {
		src.root = doc.Root
	}
	return err
}

func (l *loader) reportPlugin(src *source, err error) {
	line := 0
	if e, ok := errors.AsType[*configdoc.Error](err); ok {
		line, err = e.Line, errors.New(e.Message)
	}
	l.reportf(ProblemInvalid, src, line, "", "%v; none of the plugin's servers is used", err)
}

// pluginVariable returns a variable that a plugin's folder or manifest defines.
func (e *entry) pluginVariable(name string) (string, bool) {
	p, extension := e.src.plugin, e.src.plugin != nil && e.src.dialect == Gemini
	switch option, isOption := strings.CutPrefix(name, "user_config."); {
	case extension && name == "workspacePath":
		return e.src.workspace, true
	case extension && (name == "/" || name == "pathSeparator"):
		return string(filepath.Separator), true
	case extension && name == "extensionPath":
		return p.Root, true
	case name == "CLAUDE_PLUGIN_ROOT" || name == "PLUGIN_ROOT" || name == "CURSOR_PLUGIN_ROOT":
		if p != nil {
			return p.Root, true
		}
		if e.has(braced) {
			root := e.enclosingPlugin(e.src.dir)
			return root, root != ""
		}
	case p != nil && (name == "CLAUDE_PLUGIN_DATA" || name == "PLUGIN_DATA"):
		return p.DataDir, true
	case isOption:
		value := e.src.manifest.Get("userConfig", option, "default").Str()
		return value, value != ""
	}
	return "", false
}
