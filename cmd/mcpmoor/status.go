package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// stateJSON is a server in the batch protocol.
type stateJSON struct {
	Name  string           `json:"name"`
	State mcpruntime.State `json:"state"`
	Error string           `json:"error"`
	sandboxJSON
}

func (h *host) stateOf(status mcpruntime.ServerStatus) stateJSON {
	state := stateJSON{Name: status.Name, State: status.State, sandboxJSON: sandboxOf(status)}
	if status.Err != nil {
		state.Error = h.flags.explain(status.Err)
	}
	return state
}

type serverJSON struct {
	stateJSON
	Transport       mcpruntime.TransportKind `json:"transport"`
	Origin          string                   `json:"origin"`
	ProtocolVersion string                   `json:"protocolVersion"`
	Tools           int                      `json:"tools"`
	Login           mcpruntime.LoginState    `json:"login"`
}

func (h *host) describe(s mcpruntime.ServerStatus) serverJSON {
	return serverJSON{h.stateOf(s), s.Transport, s.Origin, s.ProtocolVersion, s.Tools, s.Login}
}

type statusJSON struct {
	Servers  []serverJSON `json:"servers"`
	Problems []string     `json:"problems"`
}

// connect waits until each wanted server has connected or failed, or ctx ends.
func (h *host) connect(ctx context.Context, wanted func(mcpruntime.Server) bool) {
	var wg sync.WaitGroup
	for _, server := range h.config.Servers {
		if !server.Disabled && wanted(server) {
			wg.Go(func() { _ = h.WaitForServer(ctx, server.Name) }) // its status keeps the error
		}
	}
	wg.Wait()
}

func everyServer(mcpruntime.Server) bool { return true }

func (a *app) status(ctx context.Context, _ []string) error {
	cfg, err := a.loadForUse(ctx)
	if err != nil {
		return err
	}
	// A required server that fails belongs in the table, so it must not fail the Session.
	var required []string
	for i := range cfg.Servers {
		if server := &cfg.Servers[i]; server.Required && !server.Disabled {
			server.Required = false
			required = append(required, server.Name)
		}
	}
	h, err := a.open(ctx, cfg, a.person())
	if err != nil {
		return err
	}
	defer h.close()
	h.connect(ctx, everyServer)

	report := statusJSON{Servers: []serverJSON{}, Problems: configProblems(cfg)}
	var outcome error
	for _, s := range h.Status() {
		report.Servers = append(report.Servers, h.describe(s))
		if s.State != mcpruntime.StateConnected && slices.Contains(required, s.Name) {
			outcome = errReported
		}
	}
	if a.json {
		return cmp.Or(a.printJSON(report), outcome)
	}
	// A broken entry's problem is its server's error too.
	report.Problems = nil
	for _, p := range cfg.Problems {
		if !slices.ContainsFunc(report.Servers, func(s serverJSON) bool { return s.Name == p.Server && strings.Contains(s.Error, p.Message) }) {
			report.Problems = append(report.Problems, p.String())
		}
	}
	a.printStatus(report)
	return outcome
}

func (a *app) printStatus(report statusJSON) {
	var rows [][]string
	var failures string
	for _, s := range report.Servers {
		tools := "-"
		if s.State == mcpruntime.StateConnected {
			tools = strconv.Itoa(s.Tools)
		}
		login := string(s.Login)
		if s.Login == mcpruntime.LoginUnsupported {
			login = "-"
		}
		rows = append(rows, []string{s.Name, string(s.State), cmp.Or(string(s.Transport), "-"), cmp.Or(s.ProtocolVersion, "-"), tools, login})
		if s.Error != "" {
			failures += "\n" + hanging(s.Error)
		}
		failures += refusalLines(s.stateJSON)
	}
	if len(rows) > 0 {
		header := addSandboxColumn([]string{"SERVER", "STATE", "TRANSPORT", "PROTOCOL", "TOOLS", "LOGIN"}, rows, report.Servers)
		a.printTable("servers", header, rows)
	}
	a.printText(failures)
	a.noteProblems(report.Problems)
}
