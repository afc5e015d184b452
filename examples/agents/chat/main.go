// Chat is a terminal agent on Anthropic's Messages API. It reads ANTHROPIC_API_KEY.
//
//	go run ./chat -config mcp.json -resume chat.json
//
// A line is a message, in which @server:uri attaches a resource; /server:prompt name=value
// runs a prompt. Ctrl-C stops a turn, or leaves at the prompt. The config is reloaded when saved.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/mcpmoor/mcpmoor/elicitation/terminal"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config/watch"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/resources"
)

var (
	configFile = flag.String("config", "mcp.json", "the `file` that lists the MCP servers")
	savedFile  = flag.String("resume", "chat.json", "the `file` that keeps the conversation")
	model      = flag.String("model", anthropic.ModelClaudeSonnet5_5, "the model's `name`")
	codeMode   = flag.Bool("code-mode", false, "let the model write scripts that call the tools")
	dialect    = provider.Anthropic(nil)
	term       = terminal.New(os.Stdin, os.Stdout)
)

func main() {
	flag.Parse()
	if err := chat(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context) error {
	var session *mcpruntime.Session
	watcher, err := watch.Load(ctx, &watch.Options{
		Config:  &config.Options{Env: config.OSEnvironment()},
		Layers:  config.Layers{Files: []config.File{{Path: *configFile}}},
		Consent: consent, OnReload: showReload,
		SetHostGuards: func(guards []mcpruntime.Guard) error { return session.SetGuards(guards) },
	})
	if err != nil {
		return err
	}
	manager := mcpruntime.NewManager(nil)
	defer manager.Close()
	session, err = manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: watcher.Config().Servers, Guards: watcher.Config().HostGuards,
		Dialect: dialect, Prompter: term, Sink: mcpruntime.SinkFunc(showEvent),
	})
	if err != nil {
		return err
	}
	if *codeMode {
		runner := codemode.NewRunner(nil)
		defer runner.Close()
		if err := session.SetTools([]mcpruntime.HostTool{runner.Tool(nil)}); err != nil {
			return err
		}
	}
	loop := &provider.Loop{Session: session, Ask: ask}
	if err := resume(loop); err != nil {
		return fmt.Errorf("resume from %s: %w", *savedFile, err)
	}
	showReload(&watch.Reload{Config: watcher.Config()})
	go func() { showError(watcher.Run(ctx, session)) }()

	for {
		turn, stop := signal.NotifyContext(ctx, os.Interrupt)
		line, err := readLine(turn)
		if err == nil && strings.TrimSpace(line) != "" {
			showError(answer(turn, loop, line))
			showError(save(loop)) // The transcript is valid however the turn ended.
		}
		stop()
		if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// ask streams one reply to the terminal, and returns all of it.
func ask(ctx context.Context, request *provider.Request) ([]byte, error) {
	params := anthropic.MessageNewParams{Model: *model, MaxTokens: 16000}
	for _, tool := range request.Tools {
		params.Tools = append(params.Tools, param.Override[anthropic.ToolUnionParam](tool))
	}
	for _, message := range request.Messages {
		params.Messages = append(params.Messages, param.Override[anthropic.MessageParam](message))
	}
	client := anthropic.NewClient()
	stream := client.Messages.NewStreaming(ctx, params)
	defer stream.Close()
	var reply anthropic.Message
	for stream.Next() {
		if err := reply.Accumulate(stream.Current()); err != nil {
			return nil, err
		}
		show("%s", stream.Current().Delta.Text)
	}
	return []byte(reply.RawJSON()), stream.Err()
}

var (
	command  = regexp.MustCompile(`^/([^\s:]+):(\S+)`)
	argument = regexp.MustCompile(`([^\s=]+)=(?:"([^"]*)"|(\S*))`)
	mention  = regexp.MustCompile(`(?:^|\s)@([^\s:]+):(\S*[^\s.,;?!])`)
)

// answer runs the turn that a line begins.
func answer(ctx context.Context, loop *provider.Loop, line string) error {
	client, messages := resources.NewClient(loop.Session, nil), dialect.User(line)
	if m := command.FindStringSubmatch(line); m != nil {
		request := &resources.PromptRequest{Server: m[1], Name: m[2], Arguments: map[string]string{}}
		for _, a := range argument.FindAllStringSubmatch(line, -1) {
			request.Arguments[a[1]] = a[2] + a[3]
		}
		prompt, err := client.GetPrompt(ctx, request)
		if err != nil {
			return err
		}
		messages = dialect.Prompt(loop.Session, prompt.Messages)
	}
	for _, m := range mention.FindAllStringSubmatch(line, -1) {
		if slices.ContainsFunc(loop.Session.Status(), func(s mcpruntime.ServerStatus) bool { return s.Name == m[1] }) {
			resource, err := client.Read(ctx, m[1], m[2])
			if err != nil {
				return err
			}
			messages = append(messages, dialect.Resource(loop.Session, resource.Contents)...)
		}
	}
	reply, err := loop.Run(ctx, messages...)
	if err == nil && reply.Incomplete != "" {
		show("\n[cut off: %s]\n", reply.Incomplete)
	}
	return err
}
