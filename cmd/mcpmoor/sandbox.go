package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox"
)

// sandboxLauncher confines the servers that ask for it, and keeps the command's
// own files from them: those of this run, and those of a run without --home.
func (a *app) sandboxLauncher(state, cached string) mcpruntime.Launcher {
	dirs := []string{state, cached}
	for _, locate := range []func() (string, error){os.UserConfigDir, os.UserCacheDir} {
		if dir, err := userDir(locate); err == nil {
			dirs = append(dirs, dir)
		}
	}
	opts := &sandbox.Options{Dir: filepath.Join(cached, "sandbox")}
	for _, dir := range dirs {
		opts.Hide = append(opts.Hide, foldersToHide(dir)...)
	}
	if _, err := os.Stat(a.idTokenFile); err == nil {
		opts.Hide = append(opts.Hide, a.idTokenFile)
	}
	if lock := cmp.Or(a.lockFile, a.nextLockFile); lock != "" {
		opts.Protect = []string{lock}
	}
	return sandbox.Launcher(opts)
}

// foldersToHide returns a folder of the command's, or only its stores if the user works in it, as with --home ".".
func foldersToHide(dir string) []string {
	wd, _ := os.Getwd()
	abs, _ := filepath.Abs(dir)
	if rel, err := filepath.Rel(abs, wd); err != nil || !filepath.IsLocal(rel) {
		return []string{dir}
	}
	var parts []string
	for _, name := range []string{"tokens", "approvals", "paused", "cache"} {
		parts = append(parts, filepath.Join(dir, name))
	}
	return parts
}

func (a *app) noteRefusal(e mcpruntime.Event) {
	if e.Kind == mcpruntime.EventConnectionRefused {
		a.notef("server %q: %s", e.Server, e.RefusedConnection)
	}
}

type sandboxJSON struct {
	Confined bool     `json:"confined,omitempty"`
	Refused  []string `json:"refused,omitempty"`
}

func sandboxOf(status mcpruntime.ServerStatus) sandboxJSON {
	s := sandboxJSON{Confined: status.Confined}
	for _, refusal := range status.RefusedConnections {
		s.Refused = append(s.Refused, refusal.String())
	}
	return s
}

func refusalLines(s stateJSON) (text string) {
	for _, refusal := range s.Refused {
		text += "\n" + hanging(s.Name+": "+refusal)
	}
	return text
}

// addSandboxColumn adds to the rows, if any server is confined, and returns the header.
func addSandboxColumn(header []string, rows [][]string, servers []serverJSON) []string {
	if !slices.ContainsFunc(servers, func(s serverJSON) bool { return s.Confined }) {
		return header
	}
	for i, s := range servers {
		cell := "-"
		if s.Confined {
			cell = "confined"
		}
		rows[i] = append(rows[i], cell)
	}
	return append(header, "SANDBOX")
}
