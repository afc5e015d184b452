package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func withApprovals(tenant string, store mcpruntime.ApprovalStore) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Tenant, o.Approvals = tenant, store }
}

func (r *rig) grants() []mcpruntime.Grant {
	r.t.Helper()
	grants, err := r.Grants(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return grants
}

func TestOnlyChoicesThatCanBeHonouredAreOffered(t *testing.T) {
	for _, c := range []struct {
		mode   mcpruntime.ApprovalMode
		store  bool
		answer elicitation.Response
		want   string
		sticks bool
	}{
		{"auto", true, sayAlways, "[session always]", true},
		{"auto", true, saySession, "[session always]", true},
		{"auto", true, sayYes, "[session always]", false},
		{"auto", true, elicitation.Response{Action: elicitation.Decline, Remember: elicitation.RememberAlways}, "[session always]", false},
		{"auto", false, saySession, "[session]", true},
		{"auto", false, sayAlways, "[session]", false},
		{"writes", true, sayAlways, "[]", false},
		{"prompt", true, saySession, "[]", false},
	} {
		person := mcptest.NewReviewer(c.answer)
		r := newRig(t, &testserver.Server{}, withPrompter(person), func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			if s.Approval = c.mode; c.store {
				o.Approvals = mcpruntime.NewDirApprovalStore(t.TempDir())
			}
		})
		r.call("act", "")
		offered, again := fmt.Sprint(person.Asked()[0].Remember), r.call("act", `{"other":1}`)
		if offered != c.want || (again.Err == nil) != c.sticks || (len(r.grants()) == 1) != c.sticks {
			t.Errorf("%+v: offered %s, then %v", c, offered, again.Err)
		}
	}
}

func TestOnlyThePersonCanHaveAnApprovalRemembered(t *testing.T) {
	r := newRig(t, &testserver.Server{}, func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
		o.Permission, o.Reviewer, s.AutoReview = mcptest.NewReviewer(saySession), mcptest.NewReviewer(saySession), true
	})
	for _, want := range []mcpruntime.Denial{"", "", mcpruntime.DeniedNobodyToAsk} {
		wantDenial(t, r.call("act", ""), want)
	}
}

func TestWhatALastingApprovalIsBoundTo(t *testing.T) {
	var definition atomic.Value
	definition.Store(`{"name":"act","description":"first","inputSchema":{"type":"object"}}`)
	tools := func(*testserver.Request) []string {
		return []string{fmt.Sprint(definition.Load()), testserver.Tool("other")}
	}
	store := mcpruntime.NewDirApprovalStore(t.TempDir())
	acme := withApprovals("acme", store)
	first := newRig(t, &testserver.Server{Tools: tools}, acme, withPrompter(mcptest.NewReviewer(sayAlways, saySession)))
	first.text("act", "")
	first.text("other", "")

	const asks = mcpruntime.DeniedNobodyToAsk
	second := first.sibling(acme, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Permission = answering(sayNo, nil) })
	wantDenial(t, second.call("act", ""), "") // It comes before the permission hook.
	second.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	wantDenial(t, second.call("act", ""), "")
	wantDenial(t, first.sibling(acme).call("other", ""), asks)
	wantDenial(t, first.sibling(withApprovals("rival", store)).call("act", ""), asks)
	wantDenial(t, first.sibling(acme, func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.Approval = "prompt" }).call("act", ""), asks)
	wantDenial(t, newRig(t, &testserver.Server{Tools: tools}, acme).call("act", ""), asks)

	for edited, want := range map[string]mcpruntime.Denial{
		`{"inputSchema":{ "type":"object" },"description":"\u0066irst","name":"act"}`:                       "",
		`{"name":"act","description":"now it deletes","inputSchema":{"type":"object"}}`:                     asks,
		`{"name":"act","description":"first","inputSchema":{"type":"object","properties":{"x":{}}}}`:        asks,
		`{"name":"act","description":"first","inputSchema":{"type":"object"},"_meta":{"link_id":"second"}}`: asks,
	} {
		definition.Store(edited)
		if err := first.RefreshTools(t.Context(), "srv"); err != nil {
			t.Fatal(err)
		}
		wantDenial(t, first.call("act", ""), want)
	}
}

func TestListAndRevoke(t *testing.T) {
	store := withApprovals("acme", mcpruntime.NewDirApprovalStore(t.TempDir()))
	r := newRig(t, &testserver.Server{Tools: listing(testserver.Tool("a"), testserver.Tool("b"), testserver.Tool("c"))},
		store, withPrompter(mcptest.NewReviewer(sayAlways, saySession, saySession)))
	sub := r.subagent(nil)
	r.text("a", "")
	r.text("b", "")
	for _, tool := range []string{"a", "b", "c"} {
		sub.text(tool, "")
	}
	wantDenial(t, r.call("c", ""), mcpruntime.DeniedNobodyToAsk) // What a subagent was allowed stays with it.

	var listed []string
	for _, g := range r.grants() {
		listed = append(listed, fmt.Sprintln(g.Tenant, g.Server, g.Tool, g.Scope, strings.HasPrefix(r.server.HTTP.URL, g.Origin) && g.Origin != ""))
		revoker := r
		if g.Scope == elicitation.RememberAlways {
			revoker = r.sibling(store)
		}
		if err := revoker.Revoke(t.Context(), g.ID); err != nil {
			t.Fatal(err)
		}
		wantDenial(t, sub.call(g.Tool, ""), mcpruntime.DeniedNobodyToAsk)
	}
	if want := []string{"acme srv a always true\n", "acme srv b session true\n", "acme srv c session true\n"}; !slices.Equal(listed, want) {
		t.Errorf("listed %q, want %q", listed, want)
	}
	if left := r.grants(); len(left) > 0 {
		t.Errorf("left: %+v", left)
	}
	if err := r.Revoke(t.Context(), "../../secret"); err == nil {
		t.Error("a path was taken for an id")
	}
}

// failingApprovals says yes and fails in the same breath. Its other methods panic.
type failingApprovals struct{ mcpruntime.ApprovalStore }

func (failingApprovals) Has(context.Context, string, string) (bool, error) {
	return true, errors.New("offline")
}

func TestAFailingStoreGrantsNothingAndLosesNothing(t *testing.T) {
	notADirectory := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notADirectory, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, store := range []mcpruntime.ApprovalStore{
		failingApprovals{}, mcpruntime.NewDirApprovalStore(notADirectory), mcpruntime.NewDirApprovalStore(""),
	} {
		r := newRig(t, &testserver.Server{}, withApprovals("", store), withPrompter(mcptest.NewReviewer(sayNo, sayAlways)))
		for _, want := range []mcpruntime.Denial{mcpruntime.DeniedDeclined, "", ""} {
			wantDenial(t, r.call("act", ""), want)
		}
		if grants, _ := r.Grants(t.Context()); len(grants) != 1 || grants[0].Scope != elicitation.RememberSession {
			t.Errorf("grants: %+v", grants)
		}
	}
}

// goldenGrant approves the tool of goldenRig. Its id must never change: every
// stored approval would be lost.
var goldenGrant = mcpruntime.Grant{
	ID: "150be3091002af557bd7445815b50057352fbcdfdb993dc4633895df87c21906", Tenant: "acme", Server: "srv", Origin: "https://mcp.example.com",
	Tool: "act", Scope: elicitation.RememberAlways, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
}

const goldenApprovals = "testdata/approvals-v1"

func goldenGrantPath(dir string) string {
	return filepath.Join(dir, "822b33ad87c148a0a20a5ba7cd5ebcaa", goldenGrant.ID+".json")
}

// goldenRig reaches a loopback server under a fixed URL.
func goldenRig(t *testing.T, dir string, person elicitation.Reviewer) *rig {
	t.Helper()
	scenario := &testserver.Server{Tools: listing(`{"name":"act","description":"Acts.","inputSchema":{"type":"object"}}`)}
	return newRig(t, scenario, withApprovals("acme", mcpruntime.NewDirApprovalStore(dir)), withPrompter(person),
		func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			s.HTTP = &mcpruntime.HTTP{URL: "https://mcp.example.com/mcp", RoundTripper: toLoopback(s.HTTP.URL)}
		})
}

// toLoopback sends every request to its own URL.
type toLoopback string

func (to toLoopback) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	var err error
	if req.URL, err = url.Parse(string(to)); err != nil {
		return nil, err
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
}

func TestGoldenApproval(t *testing.T) {
	r := goldenRig(t, goldenApprovals, nil)
	wantDenial(t, r.call("act", ""), "")
	if got := r.grants(); !slices.Equal(got, []mcpruntime.Grant{goldenGrant}) {
		t.Errorf("read %+v", got)
	}

	dir := t.TempDir()
	if err := mcpruntime.NewDirApprovalStore(dir).Save(t.Context(), goldenGrant); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(goldenGrantPath(dir))
	want, _ := os.ReadFile(goldenGrantPath(goldenApprovals))
	if err != nil || string(got) != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("wrote %s (%v), want %s", got, err, want)
	}
	for _, path := range []string{goldenGrantPath(dir), filepath.Dir(goldenGrantPath(dir))} {
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", path, info, err)
		}
	}
}

func TestUnusableApprovalFiles(t *testing.T) {
	golden, err := os.ReadFile(goldenGrantPath(goldenApprovals))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		content string
		kept    bool
	}{
		"newer":            {strings.Replace(string(golden), `"version": 1`, `"version": 2`, 1), true},
		"newer, reshaped":  {`{"id":{"digest":"x"},"time":"soon","version":2}`, true},
		"cut short":        {string(golden[:40]), false},
		"another tenant's": {strings.Replace(string(golden), "acme", "rival", 1), false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := goldenGrantPath(dir)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(c.content), 0o600)); err != nil {
				t.Fatal(err)
			}
			r := goldenRig(t, dir, mcptest.NewReviewer(sayNo, sayAlways))
			if grants, err := r.Grants(t.Context()); err == nil || len(grants) > 0 {
				t.Errorf("Grants = %+v, %v", grants, err)
			}
			for _, want := range []mcpruntime.Denial{mcpruntime.DeniedDeclined, "", ""} {
				wantDenial(t, r.call("act", ""), want)
			}
			revoked := r.Revoke(t.Context(), goldenGrant.ID)
			if now, _ := os.ReadFile(path); (string(now) == c.content) != c.kept || (revoked != nil) != c.kept {
				t.Errorf("Revoke = %v, and the file holds %q", revoked, now)
			}
		})
	}
}
