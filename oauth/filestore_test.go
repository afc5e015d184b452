package oauth

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestWritesSweepWhatIsDead(t *testing.T) {
	for _, logins := range []int{0, 300} {
		dir := t.TempDir()
		plant := func(name, content string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)) }
		for i := range logins {
			plant(loginKeyPrefix+strconv.Itoa(i)+fileSuffix, "mcpmoor-oauth 1 0\nx")
		}
		writes := 0
		// write plants dead files, makes a write, and reports whether they are gone.
		write := func() (swept bool) {
			dead := []string{".login-a.oauth.tmp123", "pending-a.oauth"}
			for _, name := range append(dead, ".notes.tmp1") {
				plant(name, "mcpmoor-oauth 1 5\ntoken")
			}
			writes++
			_, err := NewFileStore(dir).Swap(t.Context(), &Change{Key: "k" + strconv.Itoa(writes), New: []byte("v")})
			must(t, err)
			_, err = os.Stat(filepath.Join(dir, ".notes.tmp1"))
			must(t, err)
			_, first := os.Stat(filepath.Join(dir, dead[0]))
			_, second := os.Stat(filepath.Join(dir, dead[1]))
			return os.IsNotExist(first) && os.IsNotExist(second)
		}
		equal(t, "the first write sweeps", write(), true)
		equal(t, "the next write sweeps", write(), logins == 0)
		if logins > 0 {
			must(t, os.Chtimes(filepath.Join(dir, sweptFile), time.Time{}, time.Now().Add(-sweepEvery)))
			equal(t, "a write an hour later sweeps", write(), true)
			equal(t, "the write after it sweeps", write(), false)
		}
	}
}
