package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// openBrowser shows a URL, and waits until the program that does so exits or
// ctx ends. A browser that is still running then is the person's, and stays.
func openBrowser(ctx context.Context, url string) error {
	argv := browserCommand(os.Getenv("BROWSER"), runtime.GOOS, url, func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil
	})
	// It gets none of our streams, which it would hold open after we exit.
	browser := exec.Command(argv[0], argv[1:]...)
	if err := browser.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- browser.Wait() }()
	select {
	case err := <-exited:
		if err != nil {
			return fmt.Errorf("%s: %w", argv[0], err)
		}
	case <-ctx.Done():
	}
	return nil
}

// browserCommand returns the command that opens url, which is always one whole
// argument and never meets a shell. By custom $BROWSER is a list like $PATH, of
// programs that may have arguments, among them %s for the URL.
func browserCommand(setting, goos, url string, exists func(program string) bool) []string {
	for _, choice := range filepath.SplitList(setting) {
		if exists(choice) {
			return []string{choice, url}
		}
		if argv := strings.Fields(choice); len(argv) > 0 && exists(argv[0]) {
			if i := slices.Index(argv, "%s"); i > 0 {
				argv[i] = url
				return argv
			}
			return append(argv, url)
		}
	}
	switch {
	case setting != "":
		return []string{setting, url} // fails with the reason
	case goos == "darwin":
		return []string{"open", url}
	case goos == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler", url}
	}
	return []string{"xdg-open", url}
}
