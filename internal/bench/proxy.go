package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const proxyCalls = 2000

// proxyCost is what a proxy's own process spends, without the server behind it.
type proxyCost struct {
	cpu     time.Duration // for each call
	peakMiB float64
}

// proxies puts mcpmoor serve, supergateway and mcp-proxy in turn before go-sdk's
// conformance server, and makes small calls in one 2025-11-25 session over HTTP.
func proxies(ctx context.Context, r *report) error {
	interop, err := filepath.Abs(filepath.Join("..", "e2e", "interop"))
	if err != nil {
		return err
	}
	bin := func(name string) string { return filepath.Join(interop, "node_modules", ".bin", name) }
	if _, err := os.Stat(bin("supergateway")); err != nil || runtime.GOOS != "linux" {
		r.expect(false, "the proxies were not measured; that needs Linux, and 'npm install --no-package-lock' in internal/e2e/interop")
		return nil
	}
	dir, err := os.MkdirTemp("", "mcpmoor-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	build := exec.CommandContext(ctx, "go", "build", "-C", "../..", "-o", dir, "./cmd/mcpmoor", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	server, config := filepath.Join(dir, "everything-server"), filepath.Join(dir, "servers.json")
	quoted, _ := json.Marshal(server)
	if err := os.WriteFile(config, fmt.Appendf(nil, `{"mcpServers":{"s":{"command":%s,"protocol_version":"2025-11-25"}}}`, quoted), 0o600); err != nil {
		return err
	}

	var costs []proxyCost
	for _, p := range []struct {
		name    string
		command []string
	}{
		{"mcpmoor serve", []string{filepath.Join(dir, "mcpmoor"), "serve", "--http", "127.0.0.1:PORT", "--plain-names", "--yes", "--config", config, "--home", filepath.Join(dir, "home")}},
		// It has no setting for the address, so loopback.mjs keeps it on loopback.
		{"supergateway", []string{bin("node"), "--import", filepath.Join(interop, "loopback.mjs"), bin("supergateway"),
			"--stdio", server, "--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port", "PORT"}},
		{"mcp-proxy", []string{bin("node"), bin("mcp-proxy"), "--host", "127.0.0.1", "--port", "PORT", "--server", "stream", "--no-eventStore", "--", server}},
	} {
		cost, err := measureProxy(ctx, p.command)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		fmt.Printf("proxy, %s: %v of CPU for a call, %.0f MiB at most\n", p.name, cost.cpu, cost.peakMiB)
		costs = append(costs, cost)
	}
	cpu := float64(costs[0].cpu) / float64(min(costs[1].cpu, costs[2].cpu))
	memory := costs[0].peakMiB / min(costs[1].peakMiB, costs[2].peakMiB)
	fmt.Printf("proxy: %.2f of the better rival's CPU, and %.2f of its memory\n", cpu, memory)
	r.expect(cpu <= 1.0/3, "the proxy takes %.2f of the better rival's CPU, over a third", cpu)
	r.expect(memory <= 1.0/5, "the proxy takes %.2f of the better rival's memory, over a fifth", memory)
	return nil
}

// measureProxy runs a command, with a free port in place of PORT.
func measureProxy(ctx context.Context, command []string) (cost proxyCost, _ error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return cost, err
	}
	address := free.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	_ = free.Close()
	cmd := exec.Command(command[0])
	for _, arg := range command[1:] {
		if arg == "PORT" || strings.HasSuffix(arg, ":PORT") {
			arg = strings.TrimSuffix(arg, "PORT") + port
		}
		cmd.Args = append(cmd.Args, arg)
	}
	if _, err := cmd.StdinPipe(); err != nil { // supergateway ends with its input.
		return cost, err
	}
	if err := cmd.Start(); err != nil {
		return cost, err
	}
	defer func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}()

	client := &sessionClient{url: "http://" + address + "/mcp"}
	defer http.DefaultClient.CloseIdleConnections()
	if err := client.open(ctx); err != nil {
		return cost, err
	}
	var before proxyCost
	for range 2 { // The first pass warms it up.
		before = cost
		for i := range proxyCalls {
			call := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"test_simple_text","arguments":{}}}`, i+1)
			if err := client.post(ctx, call, "simple text response"); err != nil {
				return cost, err
			}
		}
		if cost, err = processCost(cmd.Process.Pid); err != nil {
			return cost, err
		}
	}
	cost.cpu = (cost.cpu - before.cpu) / proxyCalls
	return cost, nil
}

// processCost returns a process's CPU time so far, and its peak resident memory.
func processCost(pid int) (proxyCost, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if err != nil || peak == nil {
		return proxyCost{}, errors.Join(errors.New("the process has ended"), err, statusErr)
	}
	const tick, utime, stime = 10 * time.Millisecond, 11, 12 // counted from after the name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	user, _ := strconv.Atoi(fields[utime])
	system, _ := strconv.Atoi(fields[stime])
	kib, _ := strconv.Atoi(string(peak[1]))
	return proxyCost{time.Duration(user+system) * tick, float64(kib) / 1024}, nil
}

// sessionClient is the least of a 2025-11-25 client.
type sessionClient struct{ url, session string }

func (c *sessionClient) open(ctx context.Context) error {
	const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := c.post(ctx, initialize, "protocolVersion")
		if err == nil {
			return c.post(ctx, `{"jsonrpc":"2.0","method":"notifications/initialized"}`, "")
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}

func (c *sessionClient) post(ctx context.Context, message, want string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(message))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2025-11-25"}}
	if c.session != "" {
		req.Header.Set("Mcp-Session-Id", c.session)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices || !bytes.Contains(body, []byte(want)) {
		return errors.Join(fmt.Errorf("HTTP %d: %.200s", resp.StatusCode, body), err)
	}
	if c.session == "" {
		c.session = resp.Header.Get("Mcp-Session-Id")
	}
	return nil
}
