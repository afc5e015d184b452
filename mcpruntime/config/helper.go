package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/proc"
)

const (
	helperTimeout   = 10 * time.Second
	helperMaxOutput = 64 << 10
	// helperReuse is how long one run's headers serve. It is short because a
	// helper may hand out a token that is close to its end.
	helperReuse = 30 * time.Second
)

// helper runs a shell command that prints a JSON object of headers.
type helper struct {
	command, dir string
	// env is added to the base environment of a child.
	env     map[string]string
	timeout time.Duration
	now     func() time.Time

	// turn has room for one caller, and guards the fields below. Unlike a mutex,
	// it lets a caller stop waiting.
	turn    chan struct{}
	last    http.Header
	expires time.Time
}

var shellVariable = regexp.MustCompile(`(?:\$\{?|%)([A-Za-z_]\w*)`)

// newHelper gives the command the variables that it mentions, and no others.
func (t *transport) newHelper() *helper {
	h := &helper{
		command: t.helper, dir: t.opts.Env.Dir, timeout: helperTimeout, now: time.Now, turn: make(chan struct{}, 1),
		env: map[string]string{"CLAUDE_CODE_MCP_SERVER_NAME": t.server.Name, "CLAUDE_CODE_MCP_SERVER_URL": t.http.URL},
	}
	if t.src.plugin != nil {
		h.dir = t.src.plugin.Root
	}
	for _, match := range shellVariable.FindAllStringSubmatch(t.helper, -1) {
		value, ok := t.predefined(match[1], false)
		if !ok {
			value, ok = t.opts.Env.lookup(match[1])
		}
		if _, taken := h.env[match[1]]; ok && !taken {
			h.env[match[1]] = value
		}
	}
	return h
}

// identity is equal for helpers that would print the same, so that loading a
// file again keeps the server's connection.
func (h *helper) identity() string {
	return "helper:" + digest.Of(fmt.Appendf(nil, "%q %q %q", h.command, h.dir, h.env)).String()
}

func (h *helper) header(ctx context.Context) (http.Header, error) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !h.now().Before(h.expires) {
		output, err := h.run(ctx)
		if err == nil {
			h.last, err = parseHeaders(output)
		}
		if err != nil {
			return nil, fmt.Errorf("the header helper %w", err)
		}
		h.expires = h.now().Add(helperReuse)
	}
	return h.last.Clone(), nil
}

// forget drops the headers that a server has refused, unless they are already replaced.
func (h *helper) forget(refusal *http.Response) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-refusal.Request.Context().Done():
		return
	}
	for name := range h.last {
		if refusal.Request.Header.Get(name) != h.last.Get(name) {
			return
		}
	}
	h.expires = time.Time{}
}

func (h *helper) spec() proc.Spec {
	spec := proc.Spec{Command: "/bin/sh", Args: []string{"-c", h.command}, Dir: h.dir, Env: proc.Environ(h.env)}
	if runtime.GOOS == "windows" {
		// cmd.exe does not undo the quoting of arguments, so the text travels in
		// a variable. The second cmd.exe expands the variables within it.
		spec.Command, spec.Args = "cmd.exe", strings.Fields("/d /c cmd.exe /d /s /c %MCPMOOR_HELPER%")
		spec.Env = append(spec.Env, `MCPMOOR_HELPER="`+h.command+`"`)
	}
	return spec
}

// run returns what the command printed. Its errors hold none of that, nor any of
// its standard error.
func (h *helper) run(ctx context.Context) ([]byte, error) {
	p, err := proc.Start(h.spec())
	if err != nil {
		return nil, fmt.Errorf("did not start: %w", err)
	}
	_ = p.Stdin.Close()
	var (
		workers sync.WaitGroup
		output  []byte
		done    = make(chan error, 1)
	)
	defer workers.Wait()
	defer p.Stop()
	workers.Go(func() { _, _ = io.Copy(io.Discard, p.Stderr) })
	workers.Go(func() {
		output, _ = io.ReadAll(io.LimitReader(p.Stdout, helperMaxOutput+1))
		if len(output) > helperMaxOutput {
			done <- fmt.Errorf("it printed more than %d KiB", helperMaxOutput>>10)
			return
		}
		done <- p.Wait()
	})
	select {
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("failed: %w", err)
		}
		return output, nil
	case <-time.After(h.timeout):
		return nil, fmt.Errorf("did not finish within %v", h.timeout)
	case <-ctx.Done():
		return nil, fmt.Errorf("was stopped: %w", ctx.Err())
	}
}

func parseHeaders(output []byte) (http.Header, error) {
	doc, err := configdoc.Parse(output, configdoc.JSON)
	if err != nil || strings.TrimSpace(string(output)) == "" {
		return nil, errors.New("did not print a JSON object")
	}
	header := http.Header{}
	for i, m := range doc.Root.All() {
		value, err := asString(m.Value)
		if err == nil {
			err = setHeader(&header, m.Key, strings.TrimSpace(value))
		}
		if err != nil {
			return nil, fmt.Errorf("printed a header, number %d, that %w", i+1, err)
		}
	}
	return header, nil
}
