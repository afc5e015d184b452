package mcpruntime_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func confined(server mcpruntime.Server, policy mcpruntime.SandboxPolicy) mcpruntime.Server {
	server.Stdio = new(*server.Stdio)
	server.Stdio.Sandbox = &policy
	return server
}

// pretendSandbox confines nothing, and passes on each request.
func pretendSandbox() (mcpruntime.Launcher, <-chan *mcpruntime.LaunchRequest) {
	requests := make(chan *mcpruntime.LaunchRequest, 10)
	return func(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
		requests <- req
		local := *req
		local.Sandbox = nil
		return mcpruntime.LaunchLocal(ctx, &local)
	}, requests
}

func TestAConfinedServerNeverRunsUnconfined(t *testing.T) {
	server, c := child(t, "legacy")
	ignoring, _ := pretendSandbox()
	for _, opts := range []*mcpruntime.ManagerOptions{nil, {Launcher: ignoring}, {Sandbox: mcpruntime.LaunchLocal}} {
		s, _ := openAs(t, newManager(t, opts), "", confined(server, mcpruntime.SandboxPolicy{}))
		errorSays(t, s.WaitForServer(soon(t), "srv"), "asks for a sandbox", "ManagerOptions.Sandbox")
	}
	notedTimes(t, c.Notes, "pids", 0)
	errorSays(t, new(confined(server, mcpruntime.SandboxPolicy{MaxProcesses: -1})).Validate(), "negative")
}

func TestEachPolicyHasAProcessOfItsOwn(t *testing.T) {
	server, c := child(t, "legacy")
	server.Sharing = mcpruntime.PerTenant
	launcher, _ := pretendSandbox()
	m := newManager(t, &mcpruntime.ManagerOptions{Sandbox: launcher})
	var s *mcpruntime.Session
	for _, declared := range []mcpruntime.Server{server, confined(server, mcpruntime.SandboxPolicy{}), confined(server, mcpruntime.SandboxPolicy{})} {
		s, _ = openAs(t, m, "acme", declared)
		if echoes(t, s, "srv"); stateOf(t, s, "srv").Confined != (declared.Stdio.Sandbox != nil) {
			t.Errorf("status = %+v", stateOf(t, s, "srv"))
		}
	}
	notedTimes(t, c.Notes, "pids", 2)
	noError(t, s.SetServers([]mcpruntime.Server{confined(server, mcpruntime.SandboxPolicy{DenyRead: []string{".env"}})}))
	echoes(t, s, "srv")
	notedTimes(t, c.Notes, "pids", 3)
}

func TestRefusalsAreReportedOnceAndOnlyToWhoMaySeeLogs(t *testing.T) {
	server, _ := child(t, "legacy")
	server = confined(server, mcpruntime.SandboxPolicy{})
	server.Sharing = mcpruntime.Global
	launcher, requests := pretendSandbox()
	m := newManager(t, &mcpruntime.ManagerOptions{Sandbox: launcher})
	owner, events := openAs(t, m, "", server)
	tenant, tenantEvents := openAs(t, m, "acme", server)
	req := <-requests
	for i := range 100 {
		req.Refused(mcpruntime.RefusedConnection{Address: fmt.Sprint("a.test:", i/2), Advice: "allow it"})
	}
	refusals := stateOf(t, owner, "srv").RefusedConnections
	if len(refusals) != 32 || refusals[31].String() != "the sandbox refused a connection to a.test:31: allow it" || stateOf(t, tenant, "srv").RefusedConnections != nil {
		t.Errorf("refusals = %v, and the tenant's %v", refusals, stateOf(t, tenant, "srv").RefusedConnections)
	}
	noError(t, m.Close())
	var reported []mcpruntime.RefusedConnection
	for _, e := range events.Events(mcpruntime.EventConnectionRefused) {
		reported = append(reported, *e.RefusedConnection)
	}
	if !reflect.DeepEqual(reported, refusals) || len(tenantEvents.Events(mcpruntime.EventConnectionRefused)) > 0 {
		t.Errorf("the events were %v, or the tenant got one", reported)
	}
}

func TestTheSandboxIsToldWhereTheStoresAre(t *testing.T) {
	server, _ := child(t, "legacy")
	dir := t.TempDir()
	logins := oauth.NewClient(&oauth.Options{Store: oauth.NewFileStore(dir + "/tokens")})
	t.Cleanup(func() { _ = logins.Close() })
	launcher, requests := pretendSandbox()
	opts := trusting(confined(server, mcpruntime.SandboxPolicy{}))
	opts.Approvals = mcpruntime.NewDirApprovalStore(dir + "/approvals")
	opts.Pauses = &mcpruntime.PauseOptions{Store: pause.NewDirStore(dir + "/paused")}
	newSession(t, newManager(t, &mcpruntime.ManagerOptions{Sandbox: launcher, OAuth: logins}), opts)
	sameList(t, "folders", (<-requests).StoreDirs, dir+"/approvals", dir+"/paused", dir+"/tokens")
}
