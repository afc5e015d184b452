package confine

import (
	"errors"
	"strings"
	"testing"
)

func TestOnlyATestedSystemIsSupported(t *testing.T) {
	if err := supportedOn("linux/amd64"); err != nil {
		t.Error(err)
	}
	for _, system := range []string{"linux/arm64", "linux/386", "darwin/arm64", "windows/amd64"} {
		if err := supportedOn(system); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), system+": it needs Linux on amd64") {
			t.Errorf("%s: got %v", system, err)
		}
	}
}
