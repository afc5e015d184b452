package termtext

import "testing"

func TestClipKeepsWholeCharacters(t *testing.T) {
	for n, want := range []string{"…", "a…", "a…", "aé…", "aéb"} {
		if got := Clip("aéb", n); got != want {
			t.Errorf("Clip to %d = %q, want %q", n, got, want)
		}
	}
}
