//go:build interop && unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// pressTab starts the shell $1 on a terminal, runs $2, and types the line $3, which
// has tabs in it. The words that the shell ends up with are written to a file.
const pressTab = `zmodload zsh/zpty
zpty shell "$1"
zpty -w shell "$2; echo RE''ADY"
zpty -r shell out '*READY*'
zpty -w shell "$3"$'\C-aprintf "%s|" >words '
zpty -w shell "echo DO''NE"
zpty -r shell out '*DONE*'
zpty -d shell
cat words`

func TestCompletionInRealShells(t *testing.T) {
	for name, shell := range map[string][2]string{
		"bash": {"bash --norc -i", "source <(mcpmoor completion bash)"},
		"zsh":  {"zsh -fi", "bindkey -e; autoload compinit; compinit -u -D; source <(mcpmoor completion zsh)"},
		"fish": {"fish -N -i", "mcpmoor completion fish | source"},
	} {
		t.Run(name, func(t *testing.T) {
			_, typed := child(t, "typed")
			_, odd := child(t, "odd names")
			l := newLab(t, object{"a:b": typed, "odd": odd})
			l.write("bin/mcpmoor", "#!/bin/sh\nexec '"+self()+"' \"$@\"\n")
			must(t, os.Chmod(filepath.Join(l.dir, "bin", "mcpmoor"), 0o700))
			l.env = []string{"PATH=" + filepath.Join(l.dir, "bin") + ":" + os.Getenv("PATH"), "TERM=dumb"}
			l.run(0, "tools", "--refresh")

			const start = "mcpmoor --home home --config=servers.json "
			for keys, want := range map[string][]string{
				"cal\t--server a:\tec\tn\t1 --dry\t": {"call", "--server", "a:b", "echo", "n=1", "--dry-run"},
				"call --server odd x\tx\t1":          {"call", "--server", "odd", shellCode, shellCode + "=1"},
			} {
				zsh, err := exec.LookPath("zsh")
				must(t, err)
				cmd := l.command()
				cmd.Path, cmd.Args = zsh, []string{"zsh", "-fc", pressTab, "-", shell[0], shell[1], start + keys}
				out, err := cmd.Output()
				must(t, err)
				equal(t, strings.Split(strings.TrimSuffix(string(out), "|"), "|"), append(strings.Fields(start), want...))
			}
			if _, err := os.Stat(filepath.Join(l.dir, "ran")); err == nil {
				t.Error("the shell ran a server's name")
			}
		})
	}
}
