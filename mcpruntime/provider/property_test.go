package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

var seeds = flag.Int("seeds", 4, "how many random conversations to play with each provider")

// variants holds the dialects of each API. A conversation moves between them.
var variants = map[modelapi.API][]*provider.Dialect{
	modelapi.Anthropic: {
		provider.Anthropic(nil), provider.Anthropic(&provider.AnthropicOptions{Strict: true}),
		provider.Anthropic(&provider.AnthropicOptions{NoNativeDeferral: true, TextOnly: true}),
	},
	modelapi.Bedrock:         {provider.Bedrock(nil), provider.Bedrock(&provider.BedrockOptions{TextOnly: true})},
	modelapi.Gemini:          {provider.Gemini(nil), provider.Gemini(&provider.GeminiOptions{OpenAPI: true, TextOnly: true})},
	modelapi.OpenAIChat:      {provider.OpenAIChat(nil), provider.OpenAIChat(&provider.OpenAIChatOptions{Strict: true, TextOnly: true})},
	modelapi.OpenAIResponses: {provider.OpenAIResponses(nil), provider.OpenAIResponses(&provider.OpenAIResponsesOptions{NoNativeDeferral: true})},
}

// TestRandomConversations requires that no request is refused, that no call of a
// reply that did not end normally runs, and that history is rewritten only when a
// request can hold no more media, or the host has changed the transcript or the dialect.
func TestRandomConversations(t *testing.T) {
	for _, api := range apis {
		happened, played := map[string]int{}, 0
		for seed := range *seeds {
			t.Run(fmt.Sprint(api, "/", seed), func(t *testing.T) {
				p := newPlay(t, api, uint64(seed))
				for range 14 {
					p.meddle()
					p.turn()
				}
				played++
				for what, n := range p.happened {
					happened[what] += n
				}
			})
		}
		t.Log(api, happened)
		for _, what := range []string{"search", "reload", "logout", "cancellation", "cut-off call", "error with media", "gallery", "resumption"} {
			if happened[what] == 0 && played >= 4 {
				t.Errorf("%s: no conversation had a %s: %v", api, what, happened)
			}
		}
	}
}

// play is one conversation, whose model, person and operator act at random.
type play struct {
	t       *testing.T
	api     modelapi.API
	rand    *rand.Rand
	manager *mcpruntime.Manager
	servers []mcpruntime.Server
	loop    provider.Loop
	calls   int
	sent    []json.RawMessage // the last request's messages; nil if they may change

	mu       sync.Mutex
	happened map[string]int
	cancel   context.CancelFunc // of the turn
	mustNot  map[int]bool       // the calls that may not run, or not again
}

var (
	wide    = picture(asPNG(gray(2400, 2)))
	oddball = []mcp.Content{
		picture(asJPEG(gray(8, 8100))), picture(animatedGIF()), picture(pngOf(300)[:60]), picture([]byte("<svg/>")), pdf,
		&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte("RIFF")}, &mcp.TextContent{Text: " \n"},
		&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "u:locked", Blob: []byte("%PDF-1.7 trailer <</Encrypt 5 0 R>>")}},
	}
	playTools = []string{"read", "gallery", "oddities", "fail", "silence", "interrupt"}
)

func newPlay(t *testing.T, api modelapi.API, seed uint64) *play {
	p := &play{t: t, api: api, rand: rand.New(rand.NewPCG(seed, uint64(slices.Index(apis, api)))), happened: map[string]int{}, mustNot: map[int]bool{}}
	p.servers = []mcpruntime.Server{mcptest.NewServer(p.server()).Declare("local"), behindLogin(t, "remote", p.server())}
	p.manager = mcpruntime.NewManager(nil)
	t.Cleanup(func() { p.manager.Close() })
	p.loop = provider.Loop{Ask: p.ask, MaxSteps: 6}
	p.open(p.servers)
	p.check(logIn(t.Context(), p.loop.Session, "remote"))
	return p
}

func (p *play) check(err error) {
	if err != nil {
		p.t.Helper()
		p.t.Fatal(err)
	}
}

func (p *play) note(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.happened[what]++
}

func pick[T any](p *play, choices ...T) T { return choices[p.rand.IntN(len(choices))] }

// open starts a Session, whose tools are deferred only while it has both servers.
func (p *play) open(servers []mcpruntime.Server) {
	p.loop.Session = must(p.manager.NewSession(p.t.Context(), &mcpruntime.SessionOptions{
		Servers: servers, Dialect: variants[p.api][0], Policy: mcpruntime.Policy{FullAccess: true},
		Deferral: mcpruntime.Deferral{MaxTools: pick(p, 1, len(playTools))},
	}))
}

func (p *play) server() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "play", Version: "1"}, &mcp.ServerOptions{Instructions: "Be careful."})
	for i, name := range playTools {
		tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(sizeSchema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: i%2 == 0}}
		server.AddTool(tool, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			var args struct{ Size int }
			err := json.Unmarshal(req.Params.Arguments, &args)
			p.mu.Lock()
			defer p.mu.Unlock()
			if err != nil || args.Size == 0 || p.mustNot[args.Size] {
				p.t.Errorf("%s ran with %s", name, req.Params.Arguments)
			}
			p.mustNot[args.Size] = true
			switch name {
			case "read":
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "some text"}}}, nil
			case "gallery":
				p.happened["gallery"]++
				return &mcp.CallToolResult{Content: slices.Repeat([]mcp.Content{wide}, 14)}, nil
			case "oddities":
				return &mcp.CallToolResult{Content: oddball[args.Size%len(oddball):]}, nil
			case "fail":
				p.happened["error with media"]++
				return &mcp.CallToolResult{Content: []mcp.Content{wide, pdf}, IsError: true}, nil
			case "interrupt":
				p.happened["cancellation"]++
				p.cancel()
			}
			return &mcp.CallToolResult{}, nil
		})
	}
	return server
}

// meddle does what may happen between two turns.
func (p *play) meddle() {
	s, ctx := p.loop.Session, p.t.Context()
	switch p.rand.IntN(14) {
	case 0:
		p.check(s.SetDialect(pick(p, variants[p.api]...)))
		p.sent = nil
	case 1: // Another process resumes, from a transcript that may have lost a message.
		p.note("resumption")
		stored, checkpoint := must(json.MarshalIndent(p.loop.Messages, "", " ")), must(s.Checkpoint())
		p.check(errors.Join(s.Close(), json.Unmarshal(stored, &p.loop.Messages)))
		if n := len(p.loop.Messages); n > 0 {
			at := p.rand.IntN(n)
			p.loop.Messages = slices.Delete(p.loop.Messages, at, at+p.rand.IntN(2))
		}
		p.open(pick(p, nil, p.servers[:1], p.servers))
		p.check(p.loop.Session.Restore(checkpoint))
		p.sent = nil
	case 2, 3, 4:
		p.check(s.SetServers(p.servers))
		p.check(logIn(ctx, s, "remote"))
	default:
		p.loseTools()
	}
}

// loseTools may happen at any time, also while the model is answering.
func (p *play) loseTools() {
	s := p.loop.Session
	switch p.rand.IntN(6) {
	case 0:
		p.note("reload")
		p.check(s.SetServers(pick(p, nil, p.servers[:1], p.servers[1:], p.servers)))
	case 1:
		if err := s.Logout(p.t.Context(), "remote"); !errors.Is(err, mcpruntime.ErrNotFound) {
			p.check(err)
			p.note("logout")
		}
	}
}

func (p *play) turn() {
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	p.mu.Lock()
	p.cancel = cancel
	p.mu.Unlock()

	s := p.loop.Session
	d := s.Dialect().(*provider.Dialect)
	said := d.User("Go ahead.")
	switch p.rand.IntN(6) {
	case 0:
		said = append(d.Resource(s, []*mcp.ResourceContents{pdf.Resource, {URI: "u:t", Text: "notes"}}), said...)
	case 1:
		prompt := []*mcp.PromptMessage{{Role: pick[mcp.Role](p, "user", "assistant"), Content: &mcp.TextContent{Text: "Like this."}}}
		for range p.rand.IntN(4) {
			prompt = append(prompt, &mcp.PromptMessage{Role: pick[mcp.Role](p, "user", "assistant"), Content: pick(p, append(oddball, wide)...)})
		}
		said = d.Prompt(s, prompt)
	}
	_, err := p.loop.Run(ctx, said...)
	_, noAnswer := errors.AsType[*provider.ReplyError](err)
	if !noAnswer && !errors.Is(err, context.Canceled) && !errors.Is(err, provider.ErrTooManySteps) && !errors.Is(err, errStream) {
		p.check(err)
	}
}

var errStream = errors.New("the stream broke")

// ask is the provider and its model.
func (p *play) ask(_ context.Context, req *provider.Request) ([]byte, error) {
	if err := modelapi.Check(p.api, modelapi.Body(p.api, req.Tools, req.Messages)); err != nil {
		p.t.Fatalf("the request was refused:\n%.2000v", err)
	}
	p.checkHistory(req.Messages)
	if p.rand.IntN(3) == 0 {
		p.loseTools()
	}

	reply := modelapi.Reply{Thought: pick(p, "", "Hm."), Text: pick(p, "", " ", "Well.", "Well."), Ending: modelapi.Ending(max(0, p.rand.IntN(12)-8))}
	offered := fmt.Sprintf("%s", req.Tools)
	for range pick(p, 0, 1, 1, 2, 4) * min(1, len(req.Tools)) {
		reply.Calls = append(reply.Calls, p.newCall(offered, reply.Ending != modelapi.Finished))
	}
	if reply.Ending == modelapi.StreamLost {
		return pick(p, reply.Body(p.api), nil), errStream
	}
	return reply.Body(p.api), nil
}

func (p *play) newCall(offered string, cut bool) modelapi.Call {
	p.calls++
	call := modelapi.Call{
		ID: fmt.Sprint("call_", p.calls), Arguments: fmt.Sprintf(`{"size":%d}`, p.calls),
		Name: pick(p, "mcp__local__", "mcp__remote__") + pick(p, append(playTools, "no.such tool")...),
	}
	native := strings.Contains(offered, `"tool_search"`)
	if (native || strings.Contains(offered, mcpruntime.SearchToolName)) && p.rand.IntN(4) == 0 {
		p.note("search")
		call.Name, call.Search, call.Arguments = mcpruntime.SearchToolName, native, fmt.Sprintf(`{"query":%q}`, pick(p, append(playTools, "zzz")...))
	}
	if p.api == modelapi.Gemini && p.rand.IntN(2) == 0 {
		call.ID = ""
	} else if p.api != modelapi.Gemini && p.calls%5 == 0 { // as some compatible servers do
		call.ID = "call_1"
	}
	if cut {
		p.note("cut-off call")
		call.Arguments = pick(p, call.Arguments, call.Arguments[:5])
		p.mu.Lock()
		defer p.mu.Unlock()
		p.mustNot[p.calls] = true
	}
	return call
}

// checkHistory requires that a request begins as the one before it did, and that
// what was added since needed no repair.
func (p *play) checkHistory(messages []json.RawMessage) {
	before := p.sent
	if p.sent = messages; before == nil {
		return
	}
	join := func(messages []json.RawMessage) string { return fmt.Sprintf("%s", messages) }
	old, now := join(before), join(messages)
	for _, repair := range []string{"may be gone now", "[Called the tool", "result was lost", "of an earlier call"} {
		if strings.Count(now, repair) > strings.Count(old, repair) {
			p.t.Fatalf("the transcript had to be repaired: %q", repair)
		}
	}
	// Converse joins a user's message to the one before it.
	const dropped = "conversation has too many"
	if kept := len(before) - 1; join(messages[:kept]) != join(before[:kept]) && strings.Count(now, dropped) == strings.Count(old, dropped) {
		p.t.Fatalf("history was rewritten from\n%.3000s\nto\n%.3000s", old, now)
	}
}
