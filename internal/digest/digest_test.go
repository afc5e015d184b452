package digest

import "testing"

func TestDifferentSequencesDiffer(t *testing.T) {
	seen := map[Sum]string{}
	for name, add := range map[string]func(*Builder){
		"nothing":    func(*Builder) {},
		"ab, c":      func(b *Builder) { b.Add("ab", "c") },
		"a, bc":      func(b *Builder) { b.Add("a", "bc") },
		"nil list":   func(b *Builder) { b.AddList(nil) },
		"empty list": func(b *Builder) { b.AddList([]string{}) },
		"one blank":  func(b *Builder) { b.AddList([]string{""}) },
	} {
		var b Builder
		add(&b)
		if other, ok := seen[b.Sum()]; ok {
			t.Errorf("%s and %s have one digest", name, other)
		}
		seen[b.Sum()] = name
	}
}
