package oauth

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func roundTrips[T record | pending | storedChallenge](t *testing.T, data []byte) *T {
	t.Helper()
	value, err := decode[T](data)
	must(t, err)
	again, err := json.Marshal(value)
	must(t, err)
	var want bytes.Buffer
	must(t, json.Compact(&want, data))
	equal(t, "written again", string(again), want.String())
	return value
}

// The golden file's name is its key, so a change that would orphan logins fails here too.
func TestStoredFormats(t *testing.T) {
	c := NewClient(&Options{Store: NewFileStore("testdata/v1")})
	defer c.Close()
	s := c.Transport(Target{Tenant: "ann", Name: "docs", URL: "https://mcp.example/mcp"}).s
	data, err := c.opts.Store.Load(t.Context(), s.e.key)
	if data == nil {
		t.Fatalf("no golden file for %s: %v", s.e.key, err)
	}
	equal(t, "refresh token", roundTrips[record](t, data).Token.Refresh, "refresh-token")

	dir := t.TempDir()
	_, err = NewFileStore(dir).Swap(t.Context(), &Change{Key: s.e.key, New: data})
	must(t, err)
	written, _ := os.ReadFile(filepath.Join(dir, s.e.key+".oauth"))
	golden, _ := os.ReadFile(filepath.Join("testdata/v1", s.e.key+".oauth"))
	equal(t, "file", string(written), string(golden))

	data, err = os.ReadFile("testdata/v1/pending.json")
	must(t, err)
	equal(t, "verifier", roundTrips[pending](t, data).Verifier, "verifier")

	data, err = os.ReadFile("testdata/v1/challenge.json")
	must(t, err)
	equal(t, "scope", roundTrips[storedChallenge](t, data).Scopes[0], "files")
}

func TestNewerFormatsAreLeftIntact(t *testing.T) {
	for _, content := range []string{"mcpmoor-oauth 1 0\n" + `{"version":2,"token":[]}`, "mcpmoor-oauth 2 new\nvalue"} {
		l, dir := newLab(t), t.TempDir()
		c := l.client(&Options{Store: NewFileStore(dir)})
		tr := c.Transport(l.target)
		path := filepath.Join(dir, tr.s.e.key+".oauth")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		wantText(t, call(t.Context(), tr), "version 2")
		wantText(t, c.Login(t.Context(), l.target, &LoginOptions{Open: browse}), "version 2")
		wantText(t, c.Logout(t.Context(), l.target), "version 2")
		after, _ := os.ReadFile(path)
		equal(t, "file", string(after), content)
	}
}

func TestLoginReplacesADamagedFile(t *testing.T) {
	for _, content := range []string{"", "junk", "mcpmoor-oauth 1 0\n", "mcpmoor-oauth 1 0\n{\"version\":1,\"tok"} {
		l, dir := newLab(t), t.TempDir()
		c := l.client(&Options{Store: NewFileStore(dir)})
		tr := c.Transport(l.target)
		must(t, os.WriteFile(filepath.Join(dir, tr.s.e.key+".oauth"), []byte(content), 0o600))
		wantIs(t, call(t.Context(), tr), ErrLoginRequired)
		must(t, c.Login(t.Context(), l.target, &LoginOptions{Open: browse}))
		must(t, call(t.Context(), l.client(&Options{Store: NewFileStore(dir)}).Transport(l.target)))
	}
}
