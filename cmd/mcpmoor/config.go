package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

type configJSON struct {
	Files []string `json:"files"`
	// FilesRead also has those that restrict Files, and those that their entries name.
	FilesRead  []string             `json:"filesRead"`
	Servers    []config.Description `json:"servers"`
	Problems   []string             `json:"problems"`
	OtherFiles []otherFileJSON      `json:"otherFiles"`
}

type otherFileJSON struct {
	Path             string         `json:"path"`
	Dialect          config.Dialect `json:"dialect"`
	RestrictionsOnly bool           `json:"restrictionsOnly,omitempty"`
}

func configProblems(cfg *config.Config) []string {
	problems := []string{}
	for _, problem := range cfg.Problems {
		problems = append(problems, problem.String())
	}
	return problems
}

func (a *app) showConfig(ctx context.Context, _ []string) error {
	files, err := a.configFiles()
	if err != nil {
		return err
	}
	cfg, err := a.load(ctx, nil)
	if err != nil {
		return err
	}
	others := a.otherHostsFiles()
	report := configJSON{Files: files, Servers: orEmpty(cfg.Describe()), Problems: append(configProblems(cfg), ruleProblems(cfg)...), OtherFiles: []otherFileJSON{}}
	report.FilesRead = orEmpty(slices.DeleteFunc(cfg.Paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	}))
	for _, file := range others {
		report.OtherFiles = append(report.OtherFiles, otherFileJSON{file.Path, file.Dialect, file.RestrictionsOnly})
	}
	if a.json {
		return a.printJSON(report)
	}
	if len(report.Servers) == 0 {
		a.printf("No servers in %s.", strings.Join(files, ", "))
	}
	for _, server := range report.Servers {
		a.printText(server.String())
	}
	if len(report.Problems) > 0 {
		a.printText("\nProblems:\n  " + strings.Join(report.Problems, "\n  "))
	}
	if len(others) > 0 {
		a.printText("\n" + offerFiles(others))
	}
	return nil
}
