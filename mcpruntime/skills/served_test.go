package skills_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/skills"
)

const (
	root     = "skill://acme/refunds/"
	front    = `{"name":"refunds","description":"Gives money back"}`
	document = "---\nname: refunds\ndescription: Gives money back\n---\nBe kind.\n"
	picture  = "\x89PNG\x00\xff"
)

func file(path, content string) string {
	return fmt.Sprintf(`{"uri":%q,"size":%d,"digest":"sha256:%x"}`, root+path, len(content), sha256.Sum256([]byte(content)))
}

func entry(resources string) string {
	return fmt.Sprintf(`{"uri":"%sSKILL.md","frontmatter":%s,"resources":%s}`, root, front, resources)
}

func listOf(items ...string) string { return "[" + strings.Join(items, ",") + "]" }

// serve offers one entry, and answers reads from files. It notes each under "reads".
func serve(t *testing.T, entry string, files map[string]string) (*mcpruntime.Session, *testserver.Server) {
	return serveWith(t, map[string]testserver.Handler{
		"skills/list": testserver.Reply(`{"skills":[` + entry + `]}`),
		"skills/get":  testserver.Reply(`{"skill":` + entry + `}`),
		"resources/read": func(r *testserver.Request) (string, error) {
			var params struct{ URI string }
			err := json.Unmarshal(r.Params, &params)
			path := strings.TrimPrefix(params.URI, root)
			r.Server.Note("reads", path)
			key, content := "text", files[path]
			if !utf8.ValidString(content) {
				key, content = "blob", base64.StdEncoding.EncodeToString([]byte(content))
			}
			return fmt.Sprintf(`{"contents":[{"uri":"other","text":""},{"uri":%q,%q:%s}]}`, params.URI, key, testserver.Quote(content)), err
		},
	})
}

func serveWith(t *testing.T, handlers map[string]testserver.Handler) (*mcpruntime.Session, *testserver.Server) {
	server := &testserver.Server{Capabilities: `{"resources":{},"extensions":{"io.modelcontextprotocol/skills":{}}}`, Handlers: handlers}
	return connect(t, server), server
}

func connect(t *testing.T, server *testserver.Server) *mcpruntime.Session {
	return open(t, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{{Name: "s", HTTP: &mcpruntime.HTTP{URL: server.Listen(t)}}}})
}

func TestFilesAreFetchedOnlyWhenRead(t *testing.T) {
	s, server := serve(t, entry(listOf(file("SKILL.md", document), file("img/a.png", picture), file("stale.md", "old"))),
		map[string]string{"SKILL.md": document, "img/a.png": picture, "stale.md": "new", "extra.md": "unlisted"})
	listed := must(skills.List(t.Context(), s, "s"))
	equal(t, []string{listed[0].Server, listed[0].Name, listed[0].Description, listed[0].Files[1].Path}, []string{"s", "refunds", "Gives money back", "img/a.png"})
	equal(t, *must(skills.Get(t.Context(), s, "s", root+"SKILL.md")), listed[0])
	equal(t, len(server.Noted("reads")), 0)

	loaded := must(skills.Load(t.Context(), s, &listed[0], nil))
	equal(t, loaded.Text, document)
	clear(listed[0].Files) // The loaded skill holds its own entry.
	equal(t, string(must(loaded.ReadFile(t.Context(), "./img/a.png"))), picture)
	for _, path := range []string{"stale.md", "extra.md", "../other/SKILL.md", "/etc/passwd", ""} {
		if data, err := loaded.ReadFile(t.Context(), path); data != nil || !errors.Is(err, skills.ErrUnverified) {
			t.Errorf("%q gave %q, %v", path, data, err)
		}
	}
	equal(t, server.Noted("reads"), []string{"SKILL.md", "img/a.png", "stale.md"})
	equal(t, s.History().HasOutsideContent(), true)
}

func TestTamperedSkillIsNotLoaded(t *testing.T) {
	other := strings.Replace(document, "Gives money back", "Takes money", 1)
	for says, c := range map[string]struct{ listed, served string }{
		"digest":       {document, strings.Replace(document, "kind", "rude", 1)},
		"size":         {document, document + "more"},
		"front matter": {other, other},
	} {
		s, _ := serve(t, entry(listOf(file("SKILL.md", c.listed))), map[string]string{"SKILL.md": c.served})
		loaded, err := skills.Load(t.Context(), s, &must(skills.List(t.Context(), s, "s"))[0], nil)
		if loaded != nil || !errors.Is(err, skills.ErrUnverified) || !strings.Contains(err.Error(), says) {
			t.Errorf("a wrong %s gave %v, %v", says, loaded, err)
		}
	}
}

func TestDynamicSkill(t *testing.T) {
	s, server := serve(t, entry(`"dynamic"`), map[string]string{"SKILL.md": document, "rest": strings.Repeat("x", 16<<20-len(document)), "byte": "x"})
	skill := must(skills.Get(t.Context(), s, "s", root+"SKILL.md"))
	if _, err := skills.Load(t.Context(), s, skill, nil); !errors.Is(err, skills.ErrUnverified) || len(server.Noted("reads")) > 0 {
		t.Errorf("by default it gave %v, after the reads %q", err, server.Noted("reads"))
	}
	allow := &skills.LoadOptions{AllowDynamic: true}
	loaded := must(skills.Load(t.Context(), s, skill, allow))
	var refused []bool
	for _, path := range []string{"%2e%2e/x", "rest", "byte"} {
		_, err := loaded.ReadFile(t.Context(), path)
		refused = append(refused, errors.Is(err, skills.ErrUnverified))
	}
	equal(t, refused, []bool{true, false, true})

	skill.FrontMatter = []byte(`{"name":"refunds","description":"Another"}`)
	if _, err := skills.Load(t.Context(), s, skill, allow); !errors.Is(err, skills.ErrUnverified) {
		t.Errorf("other front matter gave %v", err)
	}
}

func TestInvalidEntries(t *testing.T) {
	main := file("SKILL.md", document)
	many := []string{main}
	for i := range 512 {
		many = append(many, file(fmt.Sprint(i), ""))
	}
	sized := func(size int) string {
		return strings.Replace(file("big", ""), `"size":0`, fmt.Sprintf(`"size":%d`, size), 1)
	}
	for _, c := range []struct{ entry, says string }{
		{entry(listOf(many[:512]...)), ""},
		{entry(listOf(main, sized(16<<20-len(document)))), ""},
		{entry(listOf(many...)), "more than 512"},
		{entry(listOf(main, sized(16<<20-len(document)+1))), "16 MiB"},
		{strings.ReplaceAll(entry(`"dynamic"`), "refunds", strings.Repeat("n", 64)), ""},
		{strings.ReplaceAll(entry(`"dynamic"`), "refunds", strings.Repeat("n", 65)), "its name"},
		{entry(listOf(main, sized(-1))), "lacks a size"},
		{entry("null"), "neither"},
		{entry(`"static"`), "neither"},
		{entry("[]"), "its own SKILL.md"},
		{entry(listOf(main, main)), "twice"},
		{entry(listOf(main, file("../x", ""))), "outside"},
		{entry(listOf(main, file("a/%2E%2E/%2E%2E/x", ""))), "outside"},
		{entry(listOf(main, file("%2e%2E/100%", ""))), "outside"},
		{entry(listOf(main, strings.Replace(file("x", ""), "acme", "evil", 1))), "outside"},
		{entry(listOf(strings.Replace(main, "sha256", "md5", 1))), "SHA-256"},
		{strings.Replace(entry(`"dynamic"`), `"name":"refunds"`, `"name":"deploy"`, 1), "does not end in"},
		{strings.ReplaceAll(entry(`"dynamic"`), "refunds", "Re--funds"), "its name"},
		{strings.Replace(entry(`"dynamic"`), `"name"`, `"description":"first","name"`, 1), "repeats a key"},
		{"7", "its name"},
	} {
		s, server := serve(t, c.entry, nil)
		skill := &must(skills.List(t.Context(), s, "s"))[0]
		if c.says == "" {
			equal(t, skill.Err, nil)
			continue
		}
		_, got := skills.Get(t.Context(), s, "s", root+"SKILL.md")
		_, err := skills.Load(t.Context(), s, skill, &skills.LoadOptions{AllowDynamic: true})
		if got == nil || err == nil || !strings.Contains(err.Error(), c.says) || len(server.Noted("reads")) > 0 {
			t.Errorf("want %q; Get gave %v, and Load %v", c.says, got, err)
		}
	}
}

func TestListPages(t *testing.T) {
	for _, c := range []struct {
		last string
		kind string
	}{{"null", ""}, {`""`, ""}, {`"2"`, "server_error"}} {
		s, _ := serveWith(t, map[string]testserver.Handler{"skills/list": func(r *testserver.Request) (string, error) {
			if strings.Contains(string(r.Params), `"cursor":"2"`) {
				return `{"skills":[` + strings.Replace(entry(`"dynamic"`), "acme", "other", 1) + `],"nextCursor":` + c.last + `}`, nil
			}
			return `{"skills":[` + entry(`"dynamic"`) + `],"nextCursor":"2"}`, nil
		}})
		listed, err := skills.List(t.Context(), s, "s")
		equal(t, []any{len(listed), mcpruntime.ErrorKind(err)}, []any{2, c.kind}) // Both are named refunds.
	}
}

func TestListIsBounded(t *testing.T) {
	// Each gives one page of a list that is at its limit, or over it by one.
	for name, c := range map[string]struct {
		page func(n, over int) (skills, padding int, last bool)
		kept [2]int
	}{
		"skills": {func(_, over int) (int, int, bool) { return 10_000 + over, 0, true }, [2]int{10_000, 10_000}},
		"pages":  {func(n, over int) (int, int, bool) { return 1, 0, n == 1000+over }, [2]int{1000, 1000}},
		"bytes":  {func(n, over int) (int, int, bool) { return 1, 4<<20 + n/16*over, n == 16 }, [2]int{16, 15}},
	} {
		for over, kept := range c.kept {
			t.Run(fmt.Sprint(name, "+", over), func(t *testing.T) {
				var pages atomic.Int32
				s, _ := serveWith(t, map[string]testserver.Handler{"skills/list": func(*testserver.Request) (string, error) {
					n := int(pages.Add(1))
					count, size, last := c.page(n, over)
					entries := make([]string, count)
					for i := range entries {
						entries[i] = fmt.Sprintf(`{"uri":"%d/%d"}`, n, i)
					}
					page := `{"skills":` + listOf(entries...)
					if !last {
						page += fmt.Sprintf(`,"nextCursor":"%d"`, n)
					}
					return page + `,"x":"` + strings.Repeat("x", max(0, size-len(page)-len(`,"x":""}`))) + `"}`, nil
				}})
				listed, err := skills.List(t.Context(), s, "s")
				if len(listed) != kept || (err != nil) != (over > 0) || err != nil && !errors.Is(err, mcpruntime.ErrTooLarge) {
					t.Errorf("%d skills, %v", len(listed), err)
				}
			})
		}
	}
}

func TestServerWithoutTheExtensionIsNotAsked(t *testing.T) {
	server := &testserver.Server{Capabilities: `{"resources":{}}`}
	s := connect(t, server)
	equal(t, must(skills.List(t.Context(), s, "s")), nil)
	_, err := skills.Get(t.Context(), s, "s", root+"SKILL.md")
	equal(t, mcpruntime.ErrorKind(err), "not_found")
	equal(t, strings.Contains(fmt.Sprint(server.Noted("methods")), "skills"), false)
}

func TestGetRefusesAnotherSkill(t *testing.T) {
	s, _ := serve(t, entry(`"dynamic"`), nil)
	_, err := skills.Get(t.Context(), s, "s", "skill://deploy/SKILL.md")
	equal(t, mcpruntime.ErrorKind(err), "server_error")
}
