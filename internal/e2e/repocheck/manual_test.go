package repocheck

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// filesOf reads the repository's files that end in a suffix, by path.
func filesOf(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != root && (d.Name() == "node_modules" || d.Name() == "testdata" || d.Name()[0] == '.'):
			return filepath.SkipDir
		case !d.IsDir() && strings.HasSuffix(path, suffix):
			data, err := os.ReadFile(path)
			files[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), suffix, err)
	}
	return files
}

func withoutSpacing(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestTheManualsCodeIsCompiled(t *testing.T) {
	var sources strings.Builder
	for _, source := range filesOf(t, ".go") {
		sources.WriteString(withoutSpacing(source) + "\x00")
	}
	block := regexp.MustCompile("(?s)```go\n(.*?)```")
	for path, page := range filesOf(t, ".md") {
		for _, match := range block.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(sources.String(), withoutSpacing(match[1])) {
				t.Errorf("%s has code that is in no Go file:\n%s", path, match[1])
			}
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := filesOf(t, ".md")
	link, code := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`), regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for path, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, match[1])
			} else if match[2] != "" && !hasHeading(pages[target], match[2]) {
				t.Errorf("%s links to %s#%s, which is no heading", path, match[1], match[2])
			}
		}
		if name := filepath.Base(path); filepath.Base(filepath.Dir(path)) == "docs" && !strings.Contains(pages[filepath.Join(root, "README.md")], "(docs/"+name+")") {
			t.Errorf("the README does not list docs/%s", name)
		}
	}
}

func hasHeading(page, anchor string) bool {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for line := range strings.Lines(page) {
		title := punctuation.ReplaceAllString(strings.ToLower(strings.Trim(line, "# \n")), "")
		if line[0] == '#' && strings.ReplaceAll(title, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestTheRootsDocNamesEveryPackage(t *testing.T) {
	doc, err := os.ReadFile(filepath.Join(root, "doc.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range packages(t) {
		if p.public() && p.ImportPath != module && !regexp.MustCompile(`[ /]`+p.short()+`[] ]`).Match(doc) {
			t.Errorf("doc.go does not say what %s is for", p.short())
		}
	}
}

func TestTheArchitectureNamesFilesThatExist(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile("`(\\w+\\.go)`").FindAllSubmatch(page, -1) {
		if _, err := os.Stat(filepath.Join(root, "mcpruntime", string(name[1]))); err != nil {
			t.Error(err)
		}
	}
}
