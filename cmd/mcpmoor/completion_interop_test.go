//go:build interop && unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// pressTab starts the shell $1 on a terminal, runs $2, and types a line with tabs
// in it. The words that the shell ends up with are written to a file.
const pressTab = `zmodload zsh/zpty
zpty shell "$1"
zpty -w shell "$2; echo RE''ADY"
zpty -r shell out '*READY*'
zpty -w shell $'mcpmoor cal\tmcp__s__ec\tn\t1 --dry\t\C-aecho >words '
zpty -w shell "echo DO''NE"
zpty -r shell out '*DONE*'
zpty -d shell
cat words`

func TestCompletionInRealShells(t *testing.T) {
	for name, args := range map[string][]string{
		"bash": {"zsh", "-fc", pressTab, "-", "bash --norc -i", "source <(mcpmoor completion bash)"},
		"zsh":  {"zsh", "-fc", pressTab, "-", "zsh -fi", "bindkey -e; autoload compinit; compinit -u -D; source <(mcpmoor completion zsh)"},
		"fish": {"fish", "-c", `mcpmoor completion fish | source; set line mcpmoor
for word in cal mcp__s__ec; set line $line (complete -C "$line $word"); end
echo $line (complete -C "$line n")1 (complete -C "$line --dry")`},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, nil)
			l.write("bin/mcpmoor", "#!/bin/sh\nexec '"+self()+"' \"$@\"\n")
			must(t, os.Chmod(filepath.Join(l.dir, "bin", "mcpmoor"), 0o700))
			l.env = []string{"PATH=" + filepath.Join(l.dir, "bin") + ":" + os.Getenv("PATH"), "TERM=xterm"}
			l.flags = nil
			_, entry := child(t, "typed")
			l.run(0, direct(entry, "add", "s")...)
			l.run(0, "tools", "--refresh")

			shell := l.command()
			path, err := exec.LookPath(args[0])
			must(t, err)
			shell.Path, shell.Args = path, args
			out, err := shell.Output()
			must(t, err)
			equal(t, squeeze(string(out)), "mcpmoor call mcp__s__echo n=1 --dry-run")
		})
	}
}
