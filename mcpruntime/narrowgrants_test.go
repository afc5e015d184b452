package mcpruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// narrowRig is a Session with one host tool, and a person who gives one answer and then declines.
type narrowRig struct {
	*mcpruntime.Session
	t      *testing.T
	answer elicitation.Response
	asked  *elicitation.Request
}

func newNarrowRig(t *testing.T, store mcpruntime.ApprovalStore) *narrowRig {
	l, m := &narrowRig{t: t}, mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = m.Close() })
	act := mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult("done"), nil
	})
	person := elicitation.ReviewerFunc(func(_ context.Context, req *elicitation.Request) (answer elicitation.Response, _ error) {
		answer, l.answer, l.asked = l.answer, elicitation.Response{}, req
		return answer, nil
	})
	var err error
	if l.Session, err = m.NewSession(t.Context(), &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{{Name: "act", Executor: act}}, Prompter: person, Approvals: store}); err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *narrowRig) want(runs bool, arguments ...string) {
	l.t.Helper()
	for _, one := range arguments {
		if res, err := l.CallTool(l.t.Context(), &mcpruntime.Call{Name: "act", Arguments: json.RawMessage(one)}); err != nil || (res.Err == nil) != runs {
			l.t.Errorf("%s: got %+v, %v; want it to run: %v", one, res, err, runs)
		}
	}
}

func (l *narrowRig) approve(arguments string, remember elicitation.Remember, extent elicitation.Extent) {
	l.t.Helper()
	l.answer = elicitation.Response{Action: elicitation.Accept, Remember: remember, Extent: extent}
	l.want(true, arguments)
}

func TestANarrowApprovalCoversNoMore(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("src", 0o700); err != nil || os.Symlink("..", "src/up") != nil {
		t.Skip("no link can be made here")
	}
	for _, c := range []struct {
		extent              elicitation.Extent
		approved            string
		covered, notCovered []string
	}{
		{elicitation.ExtentArguments, `{"path":"a","text":"x"}`, []string{`{"text": "x", "path": "\u0061"}`}, []string{`{"path":".env","text":"x"}`, `{"path":"a","text":"y"}`, `{"path":"a"}`}},
		{elicitation.ExtentFolder, `{"path":"src/a","text":"x"}`, []string{`{"path":"src/b","text":"y"}`, `{"path":["src/c/d","./src/e"]}`}, []string{
			`{"path":"b"}`, `{"path":"src/../b"}`, `{"path":"src/up/b"}`, `{"path":"src-old/b"}`, `{"path":"src/.env"}`, `{"path":"src/.git/hooks/a"}`, `{"path":"~/src/a"}`, `{}`,
			`{"path":["src/a","b"]}`, `{"path":"src/a","PATH":"b"}`, `{"path":"src/a","to":"b"}`, `{"path":"src/a","x":"/etc/b"}`, `{"path":"src/a","url":"https://a.example"}`,
		}},
		{elicitation.ExtentHost, `{"url":"https://a.example/x"}`, []string{`{"url":"https://A.example:443/y?z","n":1}`}, []string{
			`{"url":"https://b.a.example/"}`, `{"url":"https://a.example@b.example/"}`, `{"url":"https://a.example:81/"}`, `{"url":"https://a.example/","output":"b"}`,
		}},
		{elicitation.ExtentFolder, `{"url":"https://a.example","file":"src/a"}`, []string{`{"url":"https://a.example/b","file":"src/b"}`}, []string{`{"url":"https://b.example","file":"src/a"}`}},
		{elicitation.ExtentFolder, `{"text":"no folder is offered"}`, nil, []string{`{"text":"no folder is offered"}`}},
	} {
		dir := t.TempDir()
		first := newNarrowRig(t, mcpruntime.NewDirApprovalStore(dir))
		first.approve(c.approved, elicitation.RememberAlways, c.extent)
		l := newNarrowRig(t, mcpruntime.NewDirApprovalStore(dir))
		l.want(true, c.covered...)
		l.want(false, c.notCovered...)
		grants, err := l.Grants(t.Context())
		if err != nil || len(grants) != min(len(c.covered), 1) {
			t.Fatalf("%s: %+v, %v", c.approved, grants, err)
		}
		for _, grant := range grants {
			if grant.Extent != c.extent || grant.Label == "" || strings.Contains(grant.Label, `"x"`) || first.Revoke(t.Context(), grant.ID) != nil {
				t.Errorf("%s: %+v", c.approved, grant)
			}
		}
		l.want(false, c.approved)
	}
}

func TestAStoreThatKnowsNothingOfNarrowApprovalsNeverSeesOne(t *testing.T) {
	store := struct{ mcpruntime.ApprovalStore }{mcpruntime.NewDirApprovalStore(t.TempDir())}
	l := newNarrowRig(t, store)
	l.approve(`{"a":1}`, elicitation.RememberAlways, elicitation.ExtentArguments)
	if got := fmt.Sprint(l.asked.Remember, l.asked.Extents); got != "[session always] [{arguments with the same a [session]}]" {
		t.Error(got)
	}
	l.want(false, `{"a":1}`)
	l.approve(`{"a":1}`, elicitation.RememberSession, elicitation.ExtentArguments)
	l.want(true, `{"a":1}`)
	l.want(false, `{"a":2}`)
	if grants, err := store.List(t.Context(), ""); len(grants) > 0 || err != nil {
		t.Errorf("%+v, %v", grants, err)
	}
}

// The golden file pins the place, the format and the digest.
func TestAStoredNarrowApprovalStillHolds(t *testing.T) {
	const golden = "testdata/narrow-approvals-v1"
	l := newNarrowRig(t, mcpruntime.NewDirApprovalStore(golden))
	l.want(true, `{"url":"https://a.example/y"}`, `{"n":1}`)
	l.want(false, `{"url":"https://b.example/y"}`, `{"n":2}`)

	grants, err := l.Grants(t.Context())
	dir := t.TempDir()
	for _, grant := range grants {
		if err == nil {
			err = mcpruntime.NewDirApprovalStore(dir).Save(t.Context(), grant)
		}
	}
	files, _ := fs.Glob(os.DirFS(dir), "narrow/*/*.json")
	if top, _ := os.ReadDir(dir); err != nil || len(files) != 2 || len(top) != 1 {
		t.Fatalf("saved %q in %v: %v", files, top, err)
	}
	for _, name := range files {
		want, _ := os.ReadFile(filepath.Join(golden, name))
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != string(want) {
			t.Errorf("%s is written as\n%s", name, got)
		}
	}
}
