package content

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"
)

func text(s string) *mcp.TextContent { return &mcp.TextContent{Text: s} }

func blob(mimeType, data string) mcp.Content {
	return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "u:b", MIMEType: mimeType, Blob: []byte(data)}}
}

func TestShape(t *testing.T) {
	size := int64(9)
	blocks := []mcp.Content{
		nil, text(""), (*mcp.ImageContent)(nil),
		&mcp.ResourceLink{URI: "u:l", Name: "report", MIMEType: "text/csv", Size: &size, Description: "Sales"},
		&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "u:t", Text: "body"}},
		blob("application/ld+json; charset=utf-8", "{}"), blob("", "GIF89a"), blob("application/zip", "PK"), blob("", "words"),
		&mcp.ImageContent{MIMEType: "image/png", Data: []byte("GIF87a")},
		&mcp.ImageContent{MIMEType: "image/gif", Data: []byte("<svg/>")},
		&mcp.ImageContent{MIMEType: "image/gif"},
		&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte{1}},
	}
	before := summary(blocks[3:])
	got := Shape(blocks, Options{Accepts: func(mimeType string, _ []byte) bool { return mimeType == "image/gif" }})
	want := []string{
		"[Resource link: report <u:l> (text/csv), 9 bytes: Sales]",
		"[Resource u:t]\nbody",
		"[Resource u:b (application/ld+json)]\n{}",
		`resource u:b image/gif "" 474946383961`,
		"[Left out: 2 bytes of application/zip at u:b, because this model cannot take it.]",
		"[Resource u:b (text/plain)]\nwords",
		"image image/gif 474946383761",
		"[Left out: 6 bytes of image/svg+xml, because this model cannot take it.]",
		"[Left out: 0 bytes of image/gif, because it is empty.]",
		"[Left out: 1 bytes of audio/wav, because this model cannot take it.]",
	}
	if diff := cmp.Diff(want, summary(got)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(before, summary(blocks[3:])); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
}

func TestShapeReturnsWhatFitsAsItIs(t *testing.T) {
	blocks := []mcp.Content{text("ab"), text("cd")}
	got := Shape(blocks, Options{MaxBytes: 5, Keep: func(string) string { t.Error("Keep was called"); return "" }})
	if &got[0] != &blocks[0] {
		t.Error("the blocks were copied")
	}
}

func TestMediaPastTheTwentiethBecomesANote(t *testing.T) {
	for n, notes := range map[int]int{20: 0, 21: 1} {
		got := Shape(slices.Repeat([]mcp.Content{&mcp.AudioContent{Data: []byte{1}}}, n), Options{})
		if len(got) != n || strings.Count(joinText(got), "too many attachments") != notes {
			t.Errorf("%d sounds became %q", n, summary(got))
		}
	}
}

func TestShapeBoundsTheBlocks(t *testing.T) {
	var blocks []mcp.Content
	for i := range 1000 {
		blocks = append(blocks, text(fmt.Sprint("row ", i)), &mcp.AudioContent{Data: []byte{1}})
	}
	got := Shape(blocks, Options{})
	if len(got) != 2*maxMedia+1 || !strings.Contains(joinText(got), "row 999\n[Left out") {
		t.Errorf("%d blocks, ending %q", len(got), summary(got[len(got)-1:]))
	}
}

func TestCutDoesNotPinTheWhole(t *testing.T) {
	whole := strings.Repeat("x", 1<<20)
	page, _ := Page(whole, 0, 10)
	for _, kept := range []string{joinText(Shape([]mcp.Content{text(whole)}, Options{MaxBytes: 100})), page} {
		if unsafe.StringData(kept) == unsafe.StringData(whole) {
			t.Errorf("%.20q shares memory with the whole", kept)
		}
	}
}

func TestCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var blocks []mcp.Content
		for _, s := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("aé世😀")), 1, 90, -1), 1, 12).Draw(t, "texts") {
			blocks = append(blocks, text(s), &mcp.AudioContent{Data: []byte{1}})
		}
		whole, budget, kept := joinText(blocks), rapid.IntRange(1, 300).Draw(t, "budget"), ""
		shaped := Shape(blocks, Options{MaxBytes: budget, Keep: func(s string) string { kept = s; return "More." }})
		got := joinText(shaped)
		if len(got) > budget || !utf8.ValidString(got) {
			t.Fatalf("%d bytes: %q", len(got), got)
		}
		if media := slices.DeleteFunc(slices.Clone(shaped), func(b mcp.Content) bool { _, _, ok := Media(b); return !ok }); len(media) != len(blocks)/2 {
			t.Fatalf("%d sounds are left", len(media))
		}
		if len(whole) <= budget || budget < 70 {
			return
		}
		head, rest, _ := strings.Cut(got, "\n[Cut: ")
		mark, tail, _ := strings.Cut(rest, "]\n")
		var from, to, total int
		if _, err := fmt.Sscanf(mark, "bytes %d to %d of %d are left out. More.", &from, &to, &total); err != nil {
			t.Fatalf("mark %q: %v", mark, err)
		}
		if kept != whole || total != len(whole) || head != whole[:from] || strings.TrimPrefix(tail, "\n") != strings.TrimPrefix(whole[to:], "\n") {
			t.Fatalf("%q does not agree with %q", got, whole)
		}
	})
}

func TestPagesMakeUpTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, size := rapid.String().Draw(t, "whole"), rapid.IntRange(-1, 20).Draw(t, "size")
		all := ""
		for offset, more := 0, true; more; more = offset != 0 {
			var page string
			if page, offset = Page(whole, offset, size); !utf8.ValidString(page) || len(page) > max(size, utf8.UTFMax) {
				t.Fatalf("page %q", page)
			}
			all += page
		}
		if all != whole {
			t.Fatalf("got %q", all)
		}
	})
}

func TestPageAtAnOddOffset(t *testing.T) {
	for offset, want := range map[int]string{-5: "a世", 2: "世b", 99: ""} {
		if got, _ := Page("a世bc", offset, 4); got != want {
			t.Errorf("at %d: %q, want %q", offset, got, want)
		}
	}
}
