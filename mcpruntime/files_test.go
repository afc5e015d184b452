package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

const fileTool = `{"name":"act","_meta":{"files":["cover","pages","absent"]},"inputSchema":{"type":"object","properties":{` +
	`"cover":{"description":"The cover."},"pages":{"type":"array","items":{"type":"object"}},"note":{"type":"string"}}}}`

// A fileRig has a root with a few files, beside a file that must stay unread.
type fileRig struct {
	*rig
	root     string
	uploaded []string
}

func newFileRig(t *testing.T, tunings ...tuning) *fileRig {
	t.Helper()
	f := &fileRig{root: filepath.Join(t.TempDir(), "root")}
	if err := os.MkdirAll(filepath.Join(f.root, "dir"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"a.png": "A", "dir/b": "BB", "big": "123456789", "refused": "", "../outside": "private"} {
		if err := os.WriteFile(filepath.Join(f.root, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	upload := func(_ context.Context, u *mcpruntime.FileUpload) (json.RawMessage, error) {
		if f.uploaded = append(f.uploaded, u.Name); u.Name == "refused" {
			return nil, errors.New("the bucket is full")
		}
		content, err := io.ReadAll(u.Content)
		return rawjson.Quote(fmt.Sprint(u.Argument, " ", u.Name, " ", u.MIMEType, " ", u.Size, " ", string(content))), err
	}
	f.rig = newRig(t, &testserver.Server{Tools: listing(fileTool), Act: echoArguments},
		append([]tuning{func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			o.Profile = &mcpruntime.Profile{ToolKeys: mcpruntime.ToolKeys{FileParams: []string{"files"}}}
			o.Files, s.FileArguments = &mcpruntime.FileOptions{Root: f.root, MaxBytes: 8, Upload: upload}, true
		}}, tunings...)...)
	return f
}

func TestFilesAreUploadedAfterApproval(t *testing.T) {
	person := mcptest.NewReviewer(sayNo, sayYes)
	f := newFileRig(t, withPrompter(person))
	wantJSON(t, rawjson.Get(f.catalog().Tools()[0].InputSchema, "properties"), `{"note":{"type":"string"},`+
		`"cover":{"type":"string","description":"The cover. The path of a local file to upload."},`+
		`"pages":{"type":"array","items":{"type":"string"},"description":"The paths of local files to upload."}}`)

	absolute := filepath.Join(f.root, "dir", "b")
	args := fmt.Sprintf(`{"note":"a.png","pages":[%s,"dir/../a.png"],"cover":"a.png"}`, rawjson.Quote(absolute))
	if wantDenial(t, f.call("act", args), mcpruntime.DeniedDeclined); f.uploaded != nil {
		t.Errorf("uploaded %q without approval", f.uploaded)
	}
	wantJSON(t, f.text("act", args),
		`{"note":"a.png","cover":"cover a.png image/png 1 A","pages":["pages b application/octet-stream 2 BB","pages a.png image/png 1 A"]}`)
	want := []elicitation.File{{Argument: "cover", Path: "a.png"}, {Argument: "pages", Path: absolute}, {Argument: "pages", Path: "dir/../a.png"}}
	if got := person.Asked()[1].Approval.Files; !slices.Equal(got, want) {
		t.Errorf("asked about %v", got)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	f := newFileRig(t, unapproved)
	paths := map[string]string{
		"../outside": "escapes", "dir/../../outside": "escapes", filepath.Join(f.root, "..", "outside"): "escapes",
		"dir": "not a regular file", "big": "the limit is 8", "gone": "", "": "",
	}
	if errors.Join(os.Symlink("../outside", filepath.Join(f.root, "link")), os.Symlink("..", filepath.Join(f.root, "up"))) == nil {
		paths["link"], paths["up/outside"] = "escapes", "escapes"
	}
	for path, words := range paths {
		wantFailure(t, f.call("act", fmt.Sprintf(`{"cover":%s}`, rawjson.Quote(path))), mcpruntime.ErrInvalidArguments, "cover (", words)
		wantFailure(t, f.call("act", fmt.Sprintf(`{"cover":"a.png","pages":["a.png",%s]}`, rawjson.Quote(path))), mcpruntime.ErrInvalidArguments, "pages[1]", words)
	}
	wantFailure(t, f.call("act", `{"cover":{"download_url":"https://example.com"}}`), mcpruntime.ErrInvalidArguments, "cover")
	wantFailure(t, f.call("act", `{"pages":[`+strings.Repeat(`"a.png",`, 256)+`"a.png"]}`), mcpruntime.ErrInvalidArguments, "at most 256")
	if f.uploaded != nil {
		t.Errorf("uploaded %q for calls that were refused", f.uploaded)
	}
	wantFailure(t, f.call("act", `{"pages":["a.png","refused"]}`), mcpruntime.ErrUnavailable, "pages[1]", "the bucket is full")
	f.wantActs()
	wantJSON(t, f.text("act", `{"pages":[]}`), `{"pages":[]}`)
}

func TestOnlyATrustedServerGetsFiles(t *testing.T) {
	person := make(manualReviewer)
	f := newFileRig(t, withPrompter(person), func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.FileArguments = false })
	ended := f.start(t.Context(), "act", `{"cover":"a.png"}`)
	person.next(t).reply <- sayYes
	wantJSON(t, f.result(ended).Text(), `{"cover":"a.png"}`)

	// A yes to a question that showed no files lets none out.
	ended = f.start(t.Context(), "act", `{"cover":"a.png"}`)
	q := person.next(t)
	f.reload(func(s *mcpruntime.Server) { s.FileArguments = true })
	q.reply <- sayYes
	again := person.next(t)
	again.reply <- sayNo
	if wantDenial(t, f.result(ended), mcpruntime.DeniedDeclined); len(q.Approval.Files) != 0 || len(again.Approval.Files) != 1 || f.uploaded != nil {
		t.Errorf("asked about %v, then %v, and uploaded %q", q.Approval.Files, again.Approval.Files, f.uploaded)
	}
}
