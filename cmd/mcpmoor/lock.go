package main

import (
	"context"
	"flag"

	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// lockJSON is what lock found. Without --check, the changes are now in the file.
type lockJSON struct {
	File    string       `json:"file"`
	Changes []changeJSON `json:"changes"`
}

type changeJSON struct {
	Server string `json:"server"`
	Tool   string `json:"tool,omitempty"`
	Text   string `json:"text"`
}

func (f *flags) forLock(set *flag.FlagSet) {
	set.BoolVar(&f.check, "check", false, "Write nothing; print what differs, and exit with 1 if anything does")
}

func (a *app) lock(ctx context.Context, _ []string) error {
	path := a.lockFile
	if path == "" {
		return usagef("lock needs --lock FILE")
	}
	// A file that cannot be read is an error only for a check. Writing is how it is mended.
	locked, err := rules.ReadLock(path)
	if err != nil && a.check {
		return configError{err}
	}
	a.lockFile, a.nextLockFile = "", path // The Session is not under the lock that it is about to take.
	h, err := a.openAll(ctx)
	if err != nil {
		return err
	}
	defer h.close()
	live, err := rules.LiveLock(ctx, h.Session)
	if err == nil && !a.check {
		err = live.WriteFile(path)
	}
	if err != nil {
		return err
	}

	report := lockJSON{File: path, Changes: []changeJSON{}}
	if locked != nil {
		for _, change := range locked.Diff(live) {
			report.Changes = append(report.Changes, changeJSON{change.Server, change.Tool, change.String()})
		}
	}
	if err := a.printLockReport(report); err != nil || !a.check || len(report.Changes) == 0 {
		return err
	}
	return errReported
}

func (a *app) printLockReport(report lockJSON) error {
	if a.json {
		return a.printJSON(report)
	}
	for _, change := range report.Changes {
		a.printText(change.Text)
	}
	switch {
	case !a.check:
		a.printf("Wrote %s.", report.File)
	case len(report.Changes) == 0:
		a.printf("The servers match %s.", report.File)
	default:
		a.notef("the servers differ from %s; if that is fine, run: %s", report.File, a.commandLine("lock", "--lock", report.File))
	}
	return nil
}
