//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/standin"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_CHAT") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// person runs the program, and sits at its terminal.
type person struct {
	t      *testing.T
	cmd    *exec.Cmd
	keys   io.WriteCloser
	screen *bufio.Reader
}

func start(t *testing.T, config, savedAt string, steps ...standin.Step) *person {
	return startWith(t, []string{"-config", config, "-resume", savedAt}, steps...)
}

func startWith(t *testing.T, flags []string, steps ...standin.Step) *person {
	api := standin.API(t, modelapi.Anthropic, steps...)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, os.Args[0], flags...)
	cmd.Env = append(os.Environ(), "RUN_CHAT=1", "ANTHROPIC_API_KEY=test", "ANTHROPIC_BASE_URL="+api)
	keys, _ := cmd.StdinPipe()
	screen, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	return &person{t, cmd, keys, bufio.NewReader(screen)}
}

// sees reads the screen up to each text in turn.
func (p *person) sees(texts ...string) *person {
	p.t.Helper()
	for _, text := range texts {
		for seen := ""; !strings.HasSuffix(seen, text); {
			r, _, err := p.screen.ReadRune()
			if err != nil {
				p.t.Fatalf("the screen never showed %q, only:\n%s", text, seen)
			}
			seen += string(r)
		}
	}
	return p
}

func (p *person) types(line string) *person {
	fmt.Fprintln(p.keys, line)
	return p
}

func (p *person) pressesCtrlC() *person {
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		p.t.Error(err)
	}
	return p
}

func (p *person) leaves() {
	p.t.Helper()
	rest, _ := io.ReadAll(p.sees("\n> ").pressesCtrlC().screen)
	if err := p.cmd.Wait(); err != nil {
		p.t.Errorf("%v:\n%s", err, rest)
	}
}

// step streams a text and calls, each a name and its arguments. With no reason the
// stream stalls before its end.
func step(want []string, reason, text string, calls ...string) standin.Step {
	var events strings.Builder
	event := func(kind, format string, args ...any) {
		fmt.Fprintf(&events, "event: %s\ndata: {\"type\":%q,%s}\n\n", kind, kind, fmt.Sprintf(format, args...))
	}
	event("message_start", `"message":{"role":"assistant","content":[],"stop_reason":null}`)
	event("content_block_start", `"index":0,"content_block":{"type":"text","text":""}`)
	event("content_block_delta", `"index":0,"delta":{"type":"text_delta","text":"%s"}`, text)
	for i, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		event("content_block_start", `"index":%d,"content_block":{"type":"tool_use","id":"%s_%[1]d","name":%[2]q,"input":{}}`, i+1, name)
		event("content_block_delta", `"index":%d,"delta":{"type":"input_json_delta","partial_json":%q}`, i+1, arguments)
	}
	if reason != "" {
		event("message_delta", `"delta":{"stop_reason":%q}`, reason)
		event("message_stop", `"index":0`)
	}
	return standin.Step{Want: want, Reply: events.String(), Stall: reason == ""}
}

func TestCallsApprovalsPromptsMentionsAndResuming(t *testing.T) {
	config, savedAt := standin.Config(t), filepath.Join(t.TempDir(), "chat.json")
	start(t, config, savedAt,
		step([]string{"Will it rain?"}, "tool_use", `Looking.\u001b[2J`, `search_tools {"query":"meet"}`),
		step([]string{"tool_reference"}, "tool_use", "Both.", `mcp__weather__meet {}`, `mcp__weather__meet {}`, `mcp__weather__station_1 {"n":9007199254740993}`),
		step([]string{"Met.", "Sunny for {n:9007199254740993}"}, "max_tokens", "Again.", `mcp__weather__station_2 {"filter":"older th`),
		step([]string{`"is_error":true`}, "max_tokens", "No"),
		step([]string{"Report on New York."}, "end_turn", "Mild."),
		step([]string{"ask @ann:home", "Rain: 3 mm"}, "end_turn", "Wet."),
	).sees("\n> ").types("Will it rain?").sees(`Looking.\x1b[2J`, "9007199254740993", "]").types("y").sees("[cut off: max_tokens]").
		sees("\n> ").types(`/weather:report place="New York"`).sees("Mild.").
		sees("\n> ").types("/weather:missing").sees("missing").
		sees("\n> ").types("Read @weather:log://today, and ask @ann:home").sees("Wet.").leaves()

	start(t, config, savedAt, step([]string{"Will it rain?", "tool_reference", "Wet.", "And now?"}, "end_turn", "Dry.")).
		sees("\n> ").types("And now?").sees("Dry.").leaves()
}

func TestCtrlCStopsTheTurnAndNotTheConversation(t *testing.T) {
	start(t, standin.Config(t), filepath.Join(t.TempDir(), "chat.json"),
		step(nil, "", "Once upon"),
		step([]string{"Wait."}, "tool_use", "Waiting.", `mcp__weather__meet {}`),
		step([]string{"the turn was stopped", "Still there?"}, "end_turn", "Yes."),
	).sees("\n> ").types("A story.").sees("Once upon").pressesCtrlC().
		sees("\n> ").types("Wait.").sees("[calling mcp__weather__meet]").pressesCtrlC().
		sees("\n> ").types("Still there?").sees("Yes.").leaves()
}

func TestASavedConfigIsReloadedWithConsent(t *testing.T) {
	config := standin.Config(t)
	after := step([]string{"mcp__climate__forecast"}, "end_turn", "Hello.")
	after.Avoid = []string{"mcp__weather__forecast"}
	p := start(t, config, filepath.Join(t.TempDir(), "chat.json"), after).sees("\n> ")
	text, err := os.ReadFile(config)
	if err == nil {
		err = os.WriteFile(config, []byte(strings.Replace(string(text), "weather", "climate", 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	p.sees("press Enter").types("").sees("[y/n]").types("").sees("[y/n]").types("y").sees(`[server "climate" added`).types("Hi.").sees("Hello.").leaves()
}

func TestAFileThatIsNoConversationIsLeftAlone(t *testing.T) {
	config := standin.Config(t)
	start(t, config, config).sees("it is not a conversation of version 1")
}

func TestCodeMode(t *testing.T) {
	startWith(t, []string{"-config", standin.Config(t), "-resume", filepath.Join(t.TempDir(), "chat.json"), "-code-mode"},
		step([]string{"declare const tools"}, "tool_use", "Scripting.", `run_code {"code":"await tools.weather.station_1({n: 1}); await tools.weather.station_1({n: 6 * 7})"}`),
		step([]string{"Sunny for {n:42}"}, "end_turn", "Sunny."),
	).sees("\n> ").types("Ask twice.").sees("[calling run_code]", "[r]est of script").types("r").sees("Sunny.").leaves()
}
