package codemode_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

const nothing = "The script finished with no output."

func TestFormsThatModelsWrite(t *testing.T) {
	r := setup{}.start(t)
	for _, code := range []string{
		"return 42", "42", "6 * 7;", "\uFEFF6 * 7 // the answer", "const a = 6; a * 7; // the answer; surely",
		"```js\nreturn 42\n```", "```\r\n42\r\n```\r\n", " ```javascript\nconst a = 42\na\n```\n", "```js return 42```",
		"Here it is:\n```js\n42\n```\nThat's all.", "/* a */ 42 /* b */", "42\n" + strings.Repeat("//\n", 20000),
		"async ({tools}) => (await tools.s.echo({n: 42})).n", "async (t) => (await t.s.echo({n: 42})).n",
		"async () => 42", "async () => {\n  return 42;\n};", "(async () => { return 42 })()", "async function () { return 42 }",
		"// Answers.\nasync function answer() {\n  return 42\n}", "const answer = async () => {\n  return 42\n}",
		"const a = 6\nfunction b() { return 7 }\nasync function main() { return a * b() }",
		"export default async function () { return 42 }", "export const a = 42\nexport default async () => a", "export async function main() { return 42 }",
		"async function main() { return 42 }\nmain().catch(console.error);",
		"if (false) return 0\nawait Promise.resolve(42)", "let n = 0\nfor (const i of [40, 2]) { n += i } n",
		"const all = [40, 2]\nall\n  .map(n => n)\n  .reduce((a, b) => {\n    return a + b\n  })\n/* done */",
		"const a = 40\na\n  + 2", "let n = 42\nif (!n) {\n  n = 0\n}\n(n)", "const s = `a\nb;\n`\ns.length + 37",
	} {
		r.want(code, "42")
	}
	r.want("const a = 1, b = 2;\n{a, b}", `{"a":1,"b":2}`)
	r.want("const a = 1;\n[a,\n a]", `[1,1]`)
	r.want("'http://x; //y'", "http://x; //y")
	r.want("const s = `\nexport default 1`\ns", "\nexport default 1")
	// None of these ends in a value, and no helper is run that the script did not call.
	for _, code := range []string{
		"", "// only this", "const a = 1", "let a = 1\nif (!a)\n  a = 2", "let a = 0\nwhile (a < 3)\n  a++", "let a; if (true) a = 1\nelse\n  a = 2",
		"/* a */ const a = 1 /* b */\nfunction cleanUp() { console.log('ran') }", "let n = 0\nmain()\nfunction main() { if (n++) console.log('twice') }",
	} {
		r.want(code, nothing)
	}
}

func TestAFailureNamesItsLine(t *testing.T) {
	r := setup{}.start(t)
	r.wantFailure("console.log('one')\n\nmissing()", "line 3: ReferenceError", "It logged:\none")
	r.wantFailure("```js\nconst a = 1\nconst b: number = 2\n```", "line 3: SyntaxError", "plain JavaScript")
	r.wantFailure("function f() {\n  null.x\n}\nawait 1\nf()", "line 2: TypeError")
	r.wantFailure("\nawait tools.s.read({result: {isError: true, content: [{type: 'text', text: 'no ledger'}]}})", "line 2: tools.s.read failed (tool_error): no ledger")
	r.wantFailure("setTimeout(() => {\nthrow new Error('late')\n})\nawait new Promise(() => {})", "line 2: Error: late")
	r.wantFailure("\nnew URL('nowhere')", "line 2: TypeError: Invalid URL")
	r.wantFailure("new URL('http://a/' + 'x'.repeat(3e6))", "Invalid URL")
	r.wantFailure("function f() { return f() + 1 }\nf()", "line 1: InternalError: stack overflow")
}

func TestCallsThroughOneFunctionKeepTheirOwnLines(t *testing.T) {
	setup{}.start(t).want(`const {read} = tools.s, lines = [], note = e => lines.push(/<input>:(\d+)/.exec(e.stack)[1]);
		for (const _ of [1, 2]) {
			await read([]).catch(note);
			await Promise.all([[]].map(read)).catch(note);
			await read([]).catch(note);
		}
		lines.join()`, "3,4,5,3,4,5")
}

func TestAValueWithNoStackNamesItsLine(t *testing.T) {
	r := limited(t, codemode.Limits{OutputBytes: 100})
	for code, want := range map[string]string{
		"\nthrow {code: 7}": `line 2: {"code":7}`,
		"\nthrow null":      "line 2: null",
		"function f() {\n  throw`no ${1}`\n}\ntry { throw 'a' } catch {}\nf()":       "line 2: no 1",
		"try {\n  throw {}\n} catch (e) {\n  throw e\n}":                             "line 2: {}",
		"try { throw 'a' } catch {}\nawait Promise.reject('b')":                      "line 2: b",
		"await new Promise((_, reject) => {\n  setTimeout(() => reject('late'))\n})": "line 2: late",
		"const big = 'x'.repeat(101)\nif (big)\n  return big\nreturn 1":              "line 3: its output",
		"\nreturn [1].map(n => {\n  return 'x'.repeat(101)\n})":                      "line 2: its output",
		"\nreturn tools.s.echo({s: 'x'.repeat(101)})":                                "line 2: its output",
		"async function main() {\n  return 'x'.repeat(101)\n}":                       "line 2: its output",
		"\n\n'x'.repeat(101)": "line 3: its output",
	} {
		r.wantFailure(code, want)
	}
	// Only statements are marked.
	r.want("const o = {return(a) { return a }, throw: 2}; // throw 1\nreturn [o.return (1), o.throw + 1, 'return 1', `throw ${2}`, /throw 3/.source]",
		`[1,3,"return 1","throw 2","throw 3"]`)
	r.want("if (true) return\n42", nothing)
	// A browser's tool takes a function as text.
	const function = "async a => { if (!a) throw`no`; return a.title }"
	r.want("(await tools.s.echo({f: String("+function+")})).f", function)
}

func TestAScriptThatCannotGoOnNamesItsLine(t *testing.T) {
	r := limited(t, codemode.Limits{Calls: 2, ArgumentBytes: 200, OutputBytes: 100, ImageBytes: 50})
	for code, want := range map[string]string{
		"await tools.s.read()\nfor (;;)\n  await tools.s.read()":   "line 3: it passed its limit of 2 calls",
		"\nawait tools.s.read({s: 'x'.repeat(200)})":               "line 2: the arguments",
		"console.log(1)\nconsole.log('x'.repeat(101))":             "line 2: its output",
		"\n\nfor (;;) console.log()":                               "line 3: its output",
		"\nconsole.log({type: 'image', mimeType: 'a', data: '?'})": "line 2: the data of an image",
		"\nconst never = new Promise(() => {})\nawait new Promise(r => setTimeout(r))\nawait Promise.all([never, tools.s.read()])": "line 2: it waits for a promise that nothing",
		"\nconst {promise} = Promise.withResolvers()\nawait promise":                                                               "line 2: it waits for a promise that nothing",
		"\nawait new Promise(r => setTimeout(r, 60_000))":                                                                          "line 2: its timers",
	} {
		r.wantFailure(code, want)
	}
	r.want("class P extends Promise {}; const p = new Promise(r => r(1)); [p instanceof Promise, Promise.resolve(p) === p, P.resolve() instanceof P, await p]", "[true,true,true,1]")
}

func TestRejectionsThatNothingAwaitedAreReported(t *testing.T) {
	const heading = "\n\nPromises that nothing awaited were rejected:\n"
	r := limited(t, codemode.Limits{ComputeTime: 10 * time.Minute}) // The engine is slow under the race detector.
	r.want("[1, 2].forEach(async n => {\n  await tools.s.save(missing)\n})\nreturn 'done'", "done"+heading+"- line 2: ReferenceError: 'missing' is not defined")
	r.want("Promise.reject('a'); Promise.resolve().then(() => { throw {b: 1} }); await tools.s.read()", "read"+heading+"- line 1: a\n"+`- line 1: {"b":1}`)
	r.wantFailure("await new Promise(async resolve => {\n  resolve(null.x)\n})", "line 1: it waits", heading+"- line 2: TypeError")
	r.want("const late = Promise.reject(1); await tools.s.read(); await Promise.allSettled([late, tools.s.save([])]); 'done'", "done")
	if text := r.run("const long = 'x'.repeat(1e4); for (let i = 0; i < 1100; i++) Promise.reject(i + long); return").Text(); strings.Count(text, "\n- ") != 10 || len(text) > 6000 {
		t.Errorf("many rejections gave %d bytes: %.200q", len(text), text)
	}
	if text := r.run("throw new Error('once')").Text(); text != "The script failed: line 1: Error: once" {
		t.Errorf("the script's own failure gave %q", text)
	}
}

func TestValues(t *testing.T) {
	r := setup{session: mcpruntime.SessionOptions{MaxResultBytes: 1000}}.start(t)
	const text = "const text = (...texts) => ({content: texts.map(text => ({type: 'text', text}))});"
	r.want(text+"await tools.s.read({result: {...text('words'), structuredContent: {a: 1}}})", `{"a":1}`)
	r.want(text+"(await tools.s.read({result: text(' [1, 2]\\n')})).length", "2")
	r.want(text+"await tools.s.read({result: text('{not', 'json')})", "{not\njson")
	r.want(text+"(await tools.s.read({result: text('x'.repeat(1e5))})).length", "100000")
	r.want("const a = await tools.s.echo({id: -9007199254740993n, near: 9007199254740991, f: 1.5, s: '12345678901234567890'});"+
		"[Object.values(a).map(v => typeof v), await tools.s.echo({id: a.id})]", `[["bigint","number","number","string"],{"id":-9007199254740993}]`)
	r.want(`console.log('a\ud800b\0c'); await tools.s.echo({s: '\0é😀'})`, "a\uFFFDb\x00c\n"+`{"s":"\u0000é😀"}`)
	r.want("Object.keys(await tools.s.echo(JSON.parse('{\"__proto__\": {\"a\": 1}}')))", `["__proto__"]`)
	r.want("try { await tools.s.echo([]) } catch (e) { return [e instanceof Error, e.kind, e.mayHaveRun] }", `[true,"invalid_arguments",false]`)

	catalog, err := r.Catalog(t.Context())
	must(t, err)
	for _, tool := range catalog.Tools() {
		if tool.Name == mcpruntime.PageToolName {
			t.Error("a result that only a script saw was cut")
		}
	}
}

func TestAnImageIsPassedOn(t *testing.T) {
	r, gif := setup{}.start(t), "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
	image := "{type: 'image', mimeType: 'image/gif', data: '" + gif + "', _meta: {secret: 1}}"
	for code, text := range map[string]string{
		"await tools.s.read({result: {content: [" + image + "]}})": `{"content":["[image]"]}`,
		"const {content} = await tools.s.read({result: {content: [{type: 'text', text: 'a'}, " + image + "]}}, {full: true});" +
			"console.log(content[1]); '_meta' in content[1]": "\"[image]\"\nfalse",
	} {
		res := r.run(code)
		shown, ok := res.Content[len(res.Content)-1].(*mcp.ImageContent)
		if res.Text() != text || !ok || base64.StdEncoding.EncodeToString(shown.Data) != gif {
			t.Errorf("%s\ngave %q and %v", code, res.Text(), shown)
		}
	}
}

func TestNames(t *testing.T) {
	note := mcpruntime.HostTool{Name: "take-note", Executor: mcpruntime.ToolExecutorFunc(hostReply("noted"))}
	r := setup{
		store:   newStore(t, readOnly("get-user"), readOnly("a-b"), readOnly("a.b"), readOnly("c-d"), readOnly("c_d"), readOnly("2fa"), readOnly("name")),
		server:  mcpruntime.Server{Name: "my-db", Lazy: true},
		session: mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{note}},
	}.start(t)
	for expression, tool := range map[string]string{
		"my_db.get_user": "get-user", "my_db['get-user']": "get-user", "my_db['a.b']": "a.b", "my_db.c_d": "c_d", "my_db['c-d']": "c-d",
		"my_db._2fa": "2fa", "my_db.name": "name", "take_note": "noted",
	} {
		r.want("await tools."+expression+"()", tool)
	}
	r.want("const db = await tools['my-db']; [await db.read(), await tools['my_db.read'](), await tools['mcp__my-db__read']()]", `["read","read","read"]`)
	r.want("[Object.keys(tools), 'get_user' in tools.my_db, 'nope' in tools.my_db]", `[["my_db","take_note"],true,false]`)
	r.want("Object.keys(tools.my_db).join()", "_2fa,a-b,a.b,c-d,c_d,echo,get_user,name,read,save")
	for _, expression := range []string{"my_db.a_b", "other.read", "read", "run_code", "search_tools", "read_tool_result"} {
		r.want("await tools."+expression+"({code: '1'}).catch(e => e.kind)", "not_found")
	}
}

func TestSearchAndDescribe(t *testing.T) {
	r := setup{store: newStore(t, `{"name":"list-rows","description":"Lists the ledger.","inputSchema":{"type":"object","properties":{"n":{"type":"integer"}}},`+
		`"outputSchema":{"type":"object","properties":{"sum":{"type":"number"}},"required":["sum"]}}`, testserver.Tool("other"))}.start(t)
	r.want("await searchTools('ledger')", `[{"name":"s.list_rows","description":"Lists the ledger."}]`)
	r.want("await searchTools('javascript')", `[]`)
	for _, name := range []string{"s.list_rows", "tools.s.list-rows", "mcp__s__list-rows"} {
		r.want("await describeTool('"+name+"')", "declare const tools: {\ns: {\n/** Lists the ledger. */\nlist_rows(args?: {n?: number}): Promise<{sum: number}>;\n};\n};")
	}
	r.want("const [hit] = await searchTools({query: 'ledger'}); (await describeTool(hit)).includes('list_rows(')", "true")
	r.want("await describeTool('nope').catch(e => e.kind)", "not_found")
}

// The expected values are Node's.
func TestGlobals(t *testing.T) {
	r := setup{}.start(t)
	for code, want := range map[string]string{
		"const u = new URL('../b c?x=1&y=é#h', 'HTTPS://Example.com:443/a/z/'); u.searchParams.append('q', 'a b&'); u.port = 81; [u, u.origin, u.searchParams.get('y')]": `["https://example.com:81/a/b%20c?x=1&y=%C3%A9&q=a+b%26#h","https://example.com:81","é"]`,
		"const p = new URLSearchParams({b: 1, a: '~'}); p.append('b', 2); p.set('b', 3); p.sort(); [String(p), p.size, URL.canParse('x')]":                               `["a=%7E&b=3",2,false]`,
		"[btoa('a\\xff'), atob(' Yf8') === 'a\\xff']": `["Yf8=",true]`,
		"const b = new TextEncoder().encode('é😀'); [b, new TextDecoder().decode(b), new TextDecoder().decode(new Uint8Array([255]))]":                                                                                        `[[195,169,240,159,152,128],"é😀","�"]`,
		"const a = {m: new Map([[1, new Date(0)]])}; a.a = a; const b = structuredClone(a); [b.a === b, b.m !== a.m, b]":                                                                                                     `[true,true,{"m":{"1":"1970-01-01T00:00:00.000Z"},"a":"[circular]"}]`,
		"/^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(crypto.randomUUID())":                                                                                                                  "true",
		"[(1234567.5).toLocaleString(), new Date(0).toLocaleDateString('en-US', {timeZone: 'America/New_York'})]":                                                                                                            `["1,234,567.5","12/31/1969"]`,
		"new Intl.NumberFormat('en-US', {style: 'currency', currency: 'USD'}).format(3)":                                                                                                                                     "$3.00",
		"['b', 'Z', 'é', 'A', 'a', 'f', 'a10', 'a9'].sort((a, b) => a.localeCompare(b)).join()":                                                                                                                              "a,A,a10,a9,b,é,f,Z",
		"[...['v1.9', 'v1.0.2'].map(s => 'v1.10'.localeCompare(s, 'en', {numeric: true})), ...['base', 'accent', 'variant', 'case'].flatMap(sensitivity => ['A', 'á'].map(s => s.localeCompare('a', 'en', {sensitivity})))]": "[1,1,0,0,0,1,1,1,1,0]",
		"console.group('a'); console.assert(true, 'b'); console.assert(false); console.groupEnd(); await new Promise(r => setImmediate(r, 'c'))":                                                                             "a\nAssertion failed\nc",
		"globalThis.atob = 1; [btoa('a'), atob]": `["YQ==",1]`,
		"const seen = [], t = Date.now(); clearTimeout(setTimeout(() => seen.push('never'))); const i = setInterval(() => { seen.push('i'); clearInterval(i) }, 1);" +
			"queueMicrotask(() => seen.push('m')); await new Promise(r => setTimeout(r, 20)); [seen, Date.now() - t >= 20]": `[["m","i"],true]`,
		"const t = Date.now(); while (Date.now() < t + 5); [t > 1.7e12, new Date() instanceof Date, new Date(0).getHours()]": `[true,true,0]`,
		"console.log('%d of %s', 1, 'two', {a: 1n}, undefined, new Set([1]))":                                                `1 of two {"a":1} undefined [1]`,
	} {
		r.want(code, want)
	}
}

func TestNothingElseIsInReach(t *testing.T) {
	r := setup{}.start(t)
	const names = "require process fetch std os print XMLHttpRequest WebSocket hostSend hostRequest hostClock hostAwaited hostBind hostLoad hostCollate hostURL"
	r.want("URL; '"+names+"'.split(' ').filter(name => name in globalThis)", "[]")
	for _, module := range strings.Fields("os std ./rig_test.go") {
		r.wantFailure("await import('"+module+"')", "could not load module")
	}
	r.want("globalThis.left = 1; Object.prototype.bent = 2", "2")
	r.want("[typeof left, typeof {}.bent]", `["undefined","undefined"]`)
	if a, b := r.run("Math.random()").Text(), r.run("Math.random()").Text(); a == b {
		t.Errorf("two scripts both drew %s", a)
	}
}
