package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Plugin is a folder that declares servers. It can neither replace a server of
// the user's nor skip an approval.
type Plugin struct {
	// ID names it in problems, in Source and in the user's plugins.ID settings.
	// It is required.
	ID string
	// Name is shown to people. Empty means the manifest's, else ID.
	Name string
	// FS holds its files. It is required.
	FS fs.FS
	// Root is the absolute path of FS where its servers run. Empty fails each
	// entry that needs it.
	Root string
	// DataDir is the value of ${CLAUDE_PLUGIN_DATA}. Empty leaves that unset.
	DataDir string
	// File is the path in FS of its servers. Empty means what its manifest says,
	// else .mcp.json.
	File string
	// Selected says that the user chose it for this conversation, so that it wins
	// over plugins that are merely installed.
	Selected bool
	// Confined allows stdio servers only, with a working directory inside Root,
	// which is also the default. It is not a sandbox.
	Confined bool
	// Environment names where its stdio servers run, whatever they say, as in
	// [mcpruntime.Stdio]. A plugin that is not local can have no header helper.
	// Empty leaves the choice to each entry.
	Environment string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

func (l *loader) declarePlugins(plugins []Plugin) {
	for _, selected := range []bool{false, true} {
		for _, p := range slices.Backward(plugins) {
			if p.Selected != selected {
				continue
			}
			src := &source{
				origin: mcpruntime.Source{PluginID: p.ID}, dialect: ClaudeCode, root: configdoc.NewObject(),
				dir: p.Root, workspace: l.opts.Env.Dir, plugin: &p,
			}
			if !l.pluginEnabled(p.ID) {
				continue
			}
			sources, err := l.openPlugin(src)
			if err != nil {
				l.reportPlugin(src, err)
			}
			for _, src := range sources {
				l.declare(src)
			}
		}
	}
}

// pluginEnabled reads the user's plugins.ID, of which the last switch counts.
// Settings that cannot be understood switch the plugin off.
func (l *loader) pluginEnabled(id string) bool {
	on, e := true, &entry{loader: l, key: "plugins"}
	for _, e.src = range l.files {
		e.at(e.src.root.Get("plugins").Member(id), e.object(
			field{names: "enabled", read: set(&on, asBool), restricts: true},
			field{names: "mcp_servers mcpServers", read: e.each(func(string, *configdoc.Value) error { return nil }), restricts: true},
		))
	}
	return on && e.server.Err == nil
}

func (l *loader) readInPlugin(p *Plugin, file string) ([]byte, error) {
	name, err := p.inside(file)
	if err != nil {
		return nil, err
	}
	if p.Root != "" && !p.remote() {
		l.config.Paths = append(l.config.Paths, filepath.Join(p.Root, filepath.FromSlash(name)))
	}
	return readRegular(p.FS, name)
}

// inside returns a path's name in FS, if it stays within the plugin. Links are
// refused, since where they lead can be told only on the plugin's own machine.
func (p *Plugin) inside(file string) (string, error) {
	name := strings.ReplaceAll(file, `\`, "/")
	if root := strings.TrimSuffix(strings.ReplaceAll(p.Root, `\`, "/"), "/"); p.Root != "" && strings.HasPrefix(name+"/", root+"/") {
		name = "." + name[len(root):]
	}
	if name = path.Clean(name); !fs.ValidPath(name) || strings.Contains(name, ":") {
		return "", errors.New("the path leads outside the plugin")
	}
	for part := name; part != "."; part = path.Dir(part) {
		if info, err := fs.Lstat(p.FS, part); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return "", fmt.Errorf("%s is a symbolic link, which may lead outside the plugin", part)
		}
	}
	return name, nil
}

// workingDir resolves the cwd of one of the plugin's entries, which may be empty.
func (p *Plugin) workingDir(dir string) (string, error) {
	switch {
	case !p.Confined && (dir == "" || filepath.IsAbs(dir)):
		return dir, nil
	case p.Root == "":
		return "", errors.New("needs the plugin's root, which the host did not give")
	case !p.Confined:
		return filepath.Join(p.Root, dir), nil
	}
	name, err := p.inside(dir)
	return filepath.Join(p.Root, filepath.FromSlash(name)), err
}

func (p *Plugin) remote() bool { return p != nil && p.Environment != "" && p.Environment != "local" }

// overlays returns the user's settings for one server of a plugin.
func (l *loader) overlays(d *declaration) []*declaration {
	if d.src.plugin == nil {
		return nil
	}
	var found []*declaration
	for _, src := range l.files {
		plugin := src.root.Get("plugins", d.src.plugin.ID)
		if m := cmp.Or(plugin.Get("mcp_servers"), plugin.Get(commonRoot)).Member(d.Key); m.Value != nil {
			found = append(found, &declaration{src: src, Member: m})
		}
	}
	return found
}
