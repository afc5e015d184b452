// Drives a proxy with one of the TypeScript SDK's clients, and prints what it saw.
//
//	proxy_client.mjs (v1 | v2) (URL | COMMAND...)
const [sdk, target, ...args] = process.argv.slice(2);
const capabilities = { elicitation: { form: {} }, sampling: {}, roots: {} };
const seen = { questions: [], progress: 0 };
const handlers = {
  "elicitation/create": ({ params }) => {
    seen.questions.push(params.message.split("\n")[0]);
    return { action: "accept", content: params.requestedSchema.properties.name ? { name: "Ann" } : {} };
  },
  "sampling/createMessage": () => ({ role: "assistant", model: "m", content: { type: "text", text: "sampled" } }),
  "roots/list": () => ({ roots: [{ uri: "file:///work" }] }),
};

let client, http, stdio, callTool;
if (sdk === "v1") {
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  stdio = await import("@modelcontextprotocol/sdk/client/stdio.js");
  client = new Client({ name: "v1", version: "1" }, { capabilities });
  for (const schema of [types.ElicitRequestSchema, types.CreateMessageRequestSchema, types.ListRootsRequestSchema]) {
    client.setRequestHandler(schema, handlers[schema.shape.method.value]);
  }
  callTool = (params, options) => client.callTool(params, undefined, options);
} else {
  http = await import("@modelcontextprotocol/client");
  stdio = await import("@modelcontextprotocol/client/stdio");
  client = new http.Client({ name: "v2", version: "1" }, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
  for (const [method, handler] of Object.entries(handlers)) {
    client.setRequestHandler(method, handler);
  }
  callTool = (params, options) => client.callTool(params, options);
}

await client.connect(
  target.startsWith("http:") ? new http.StreamableHTTPClientTransport(new URL(target)) : new stdio.StdioClientTransport({ command: target, args }),
);
const call = async (name, args = {}) => {
  const result = await callTool({ name, arguments: args }, { onprogress: () => seen.progress++ });
  return result.content.map((block) => block.text).join("\n");
};
seen.oldAsked = await call("old__trigger-elicitation-request");
seen.oldSampled = await call("old__trigger-sampling-request", { prompt: "p" });
seen.newAsked = await call("new__test_input_required_result_multiple_inputs");
await call("old__trigger-long-running-operation", { duration: 0.3, steps: 3 });
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.prompts = (await client.listPrompts()).prompts.map((prompt) => prompt.name);
seen.resources = (await client.listResources()).resources.map((resource) => resource.uri);
seen.prompt = (await client.getPrompt({ name: "old__simple-prompt" })).messages[0].content.text;
seen.resource = (await client.readResource({ uri: "test://static-text" })).contents[0].text;
await client.close();
console.log(JSON.stringify(seen));
