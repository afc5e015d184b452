package panics

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
)

func TestAPanicBecomesAnErrorAndItsStackIsLogged(t *testing.T) {
	var log strings.Builder
	for _, logger := range []*slog.Logger{nil, slog.New(slog.NewTextHandler(&log, nil))} {
		n, err := GuardValue(logger, "the hook", func() (int, error) { panic("boom") })
		if n != 0 || err == nil || err.Error() != "the hook panicked: boom" {
			t.Errorf("got %d, %v", n, err)
		}
	}
	if !strings.Contains(log.String(), t.Name()) {
		t.Errorf("the log has no stack: %s", &log)
	}
}

func TestResultsPassThrough(t *testing.T) {
	if n, err := GuardValue(nil, "f", func() (int, error) { return 7, io.EOF }); n != 7 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d, %v", n, err)
	}
}
