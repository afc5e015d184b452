package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The README shows the output in full, so this holds both to each other.
func TestOutputIsWhatTheREADMEShows(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "run", ".").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	got := strings.ReplaceAll(string(out), "\r\n", "\n")
	for _, want := range []string{"-> 42\n", "invalid arguments", "-> The answer is 42.\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("the output lacks %q:\n%s", want, got)
		}
	}
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(strings.ReplaceAll(string(readme), "\r\n", "\n"), got) {
		t.Errorf("README.md does not show this output:\n%s", got)
	}
}
