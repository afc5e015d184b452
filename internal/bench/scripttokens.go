package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tiktoken-go/tokenizer"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

// A task is done in two ways, both written for this benchmark and not by a live model.
type task struct {
	name    string
	queries []string           // that find its tools
	calls   []*mcpruntime.Call // what a model sends without code mode
	script  string
	answer  string // what the script must give
}

// scriptTokens counts what passes through the model for three tasks on the reference
// servers: the tools' definitions, the calls and their results, each once.
func scriptTokens(ctx context.Context, r *report) error {
	modules, err := filepath.Abs("../e2e/interop/node_modules")
	if _, missing := os.Stat(modules); err != nil || missing != nil {
		r.expect(false, "tokens were not counted: run 'npm install --no-package-lock' in internal/e2e/interop")
		return nil
	}
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tasks, err := writeTasks(dir)
	if err != nil {
		return err
	}
	npm := func(name string, args ...string) mcpruntime.Server {
		script := filepath.Join(modules, "@modelcontextprotocol", "server-"+name, "dist", "index.js")
		return mcpruntime.Server{Name: name, Required: true, Stdio: &mcpruntime.Stdio{
			Command: filepath.Join(modules, ".bin", "node"), Args: append([]string{script}, args...),
			Env: map[string]string{"MEMORY_FILE_PATH": filepath.Join(dir, "memory.jsonl")},
		}}
	}
	runner, m := codemode.NewRunner(nil), mcpruntime.NewManager(nil)
	defer runner.Close()
	defer m.Close()
	// Results are not cut, so direct calls pay nothing for paging.
	root, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{npm("filesystem", dir), npm("memory")}, Policy: mcpruntime.Policy{FullAccess: true},
		Deferral: mcpruntime.Deferral{MaxTools: 1}, MaxResultBytes: 16 << 20,
	})
	if err != nil {
		return err
	}
	withCode := func(declarationBytes int) []mcpruntime.HostTool {
		return []mcpruntime.HostTool{runner.Tool(&codemode.ToolOptions{Exclusive: true, DeclarationBytes: declarationBytes})}
	}
	for _, t := range tasks {
		var searches []*mcpruntime.Call
		lookUp := ""
		for _, query := range t.queries {
			searches = append(searches, &mcpruntime.Call{Name: mcpruntime.SearchToolName, Arguments: fmt.Appendf(nil, `{"query":%q,"limit":1}`, query)})
			lookUp += fmt.Sprintf("console.log(await describeTool((await searchTools(%q))[0].name));", query)
		}
		direct, errDirect := countTokens(ctx, root, nil, append(searches, t.calls...), "")
		declared, errDeclared := countTokens(ctx, root, withCode(0), []*mcpruntime.Call{scriptCall(t.script)}, t.answer)
		searched, errSearched := countTokens(ctx, root, withCode(-1), []*mcpruntime.Call{scriptCall(lookUp), scriptCall(t.script)}, t.answer)
		if err := errors.Join(errDirect, errDeclared, errSearched); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		fmt.Printf("To %s: %d tokens with search and direct calls; with code mode %d (%.1f times fewer), or %d (%.1f) with no declarations and a search (the aim is 10)\n",
			t.name, direct, declared, float64(direct)/float64(declared), searched, float64(direct)/float64(searched))
	}
	return nil
}

// countTokens makes calls in a conversation of their own. Answer, unless empty, is the last one's text.
func countTokens(ctx context.Context, root *mcpruntime.Session, tools []mcpruntime.HostTool, calls []*mcpruntime.Call, answer string) (int, error) {
	s, err := root.Subagent(&mcpruntime.SubagentOptions{Tools: tools})
	if err != nil {
		return 0, err
	}
	defer s.Close()
	var passed []string
	for i, call := range calls {
		res, err := s.CallTool(ctx, call)
		if err != nil || res.Err != nil || i == len(calls)-1 && answer != "" && res.Text() != answer {
			return 0, fmt.Errorf("%s gave %.200q: %w", call.Name, res.Text(), errors.Join(err, res.Err))
		}
		passed = append(passed, call.Name, string(call.Arguments), res.Text())
	}
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return 0, err
	}
	for _, tool := range catalog.Tools() {
		passed = append(passed, tool.Name, tool.Description, string(tool.InputSchema))
	}
	encoding, err := tokenizer.Get(tokenizer.O200kBase)
	if err != nil {
		return 0, err
	}
	return encoding.Count(strings.Join(passed, "\n"))
}

// writeTasks writes a file of 1,000 orders, and a graph of 100 customers.
func writeTasks(dir string) ([]task, error) {
	var orders, late, customers []string
	goldCents := 0
	for i := range 1000 {
		status, customer, cents := "shipped", i*7%100, 500+i*37%9000
		if i%125 == 0 {
			status, late = "late", append(late, fmt.Sprint(i))
		}
		if customer%4 == 0 {
			goldCents += cents
		}
		orders = append(orders, fmt.Sprintf(`{"id":%d,"customer":"c%d","cents":%d,"status":%q}`, i, customer, cents, status))
	}
	for i := range 100 {
		tier := [...]string{"gold", "silver", "bronze", "none"}[i%4]
		customers = append(customers, fmt.Sprintf(`{"type":"entity","name":"c%d","entityType":"customer","observations":["tier: %s"]}`, i, tier))
	}
	file := filepath.Join(dir, "orders.json")
	err := errors.Join(
		os.WriteFile(file, []byte("["+strings.Join(orders, ",")+"]"), 0o600),
		os.WriteFile(filepath.Join(dir, "memory.jsonl"), []byte(strings.Join(customers, "\n")), 0o600))

	const notice = "Dear customer %s, our prices change on 1 March. Your current orders are not affected."
	var writes []*mcpruntime.Call
	for i := range 50 {
		arguments := fmt.Appendf(nil, `{"path":%q,"content":"`+notice+`"}`, fmt.Sprintf("%s/c%d.txt", dir, i), fmt.Sprint("c", i))
		writes = append(writes, &mcpruntime.Call{Name: "mcp__filesystem__write_file", Arguments: arguments})
	}
	read := &mcpruntime.Call{Name: "mcp__filesystem__read_text_file", Arguments: rawjson.Set(nil, "path", rawjson.Quote(file))}
	load := fmt.Sprintf("const orders = JSON.parse((await tools.filesystem.read_text_file(%s)).content);\n", read.Arguments)
	return []task{{
		"filter a large result", []string{"read text file"}, []*mcpruntime.Call{read},
		load + "return orders.filter(o => o.status === 'late').map(o => o.id);", "[" + strings.Join(late, ",") + "]",
	}, {
		"join two servers", []string{"read text file", "read graph"}, []*mcpruntime.Call{read, {Name: "mcp__memory__read_graph", Arguments: []byte("{}")}},
		load + "const {entities} = await tools.memory.read_graph();\n" +
			"const gold = new Set(entities.filter(e => e.observations.includes('tier: gold')).map(e => e.name));\n" +
			"return orders.filter(o => gold.has(o.customer)).reduce((sum, o) => sum + o.cents, 0);", fmt.Sprint(goldCents),
	}, {
		"repeat a write 50 times", []string{"write file"}, writes,
		fmt.Sprintf("for (let i = 0; i < 50; i++) await tools.filesystem.write_file({path: %q + i + '.txt', content: `"+notice+"`});\nreturn 'written';", dir+"/c", "c${i}"), "written",
	}}, err
}
