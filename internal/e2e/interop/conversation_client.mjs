// Drives examples/conversation with the TypeScript SDK's client.
// Usage: node conversation_client.mjs stdio PROGRAM | http URL TOKEN OTHER_TOKEN
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const META_KEY = "io.github.mcpmoor/conversation";
const [mode, target, token, otherToken] = process.argv.slice(2);

async function connect(bearer) {
  const client = new Client({ name: "interop", version: "1.0.0" });
  await client.connect(
    mode === "stdio"
      ? new StdioClientTransport({ command: target })
      : new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${bearer}` } } }),
  );
  // From here on the client holds each result to its tool's output schema.
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((t) => t.name).sort(), ["conversationCreate", "conversationDelete", "conversationSendMessage", "conversationStream", "conversationsList"]);
  return client;
}

async function call(client, name, args, options) {
  const result = await client.callTool({ name, arguments: args }, undefined, options);
  assert.equal(Boolean(result.isError), "error" in result.structuredContent);
  return result.structuredContent;
}

function stream(client, conversationId) {
  const abort = new AbortController();
  const notices = [];
  let wake = () => {};
  const onprogress = (progress) => {
    notices.push(progress._meta[META_KEY]);
    wake();
  };
  const result = call(client, "conversationStream", { conversationId }, { onprogress, signal: abort.signal, resetTimeoutOnProgress: true });
  const events = () => notices.flatMap((n) => n.initialState?.events ?? n.event ?? []);
  async function until(done) {
    while (!done()) await new Promise((resolve) => (wake = resolve));
  }
  async function answer({ messageId }) {
    const find = (type) => events().find((e) => e.messageId === messageId && e.type === type);
    await until(() => find("turnCompleted"));
    return find("agentMessage").data.text;
  }
  return { abort, notices, result, events, until, answer };
}

const client = await connect(token);
const { conversationId } = await call(client, "conversationCreate", { model: "tally", sandbox: "readOnly" });
const send = (content, more) => call(client, "conversationSendMessage", { conversationId, content, ...more });
const text = (text) => [{ type: "text", text }];

const first = stream(client, conversationId);
await first.until(() => first.notices.length > 0);
assert.deepEqual(first.notices[0].initialState, { events: [], lastSeq: 0 });

const root = await send(text("40 apples"));
assert.equal(await first.answer(root), "The total is 40.");
const file = { type: "file", name: "more.txt", data: Buffer.from("1 and 1").toString("base64") };
const image = { type: "image", url: "https://example.com/apple.png", detail: "low" };
assert.equal(await first.answer(await send([file, image])), "The total is 42.");
const branch = await send(text("and 5"), { parentMessageId: root.messageId });
assert.equal(await first.answer(branch), "The total is 45.");
assert.deepEqual(first.events().map((e) => e.seq), first.events().map((_, i) => i + 1));
assert.ok(first.notices.every((n) => n.conversationId === conversationId && Number.isInteger(n.requestId)));

const second = stream(client, conversationId);
assert.deepEqual(await first.result, { reason: "superseded", lastSeq: first.events().length });
await second.until(() => second.notices.length > 0);
assert.deepEqual(second.notices[0].initialState.events, first.events());
second.abort.abort();
await assert.rejects(second.result);

assert.equal((await send(text("x"), { sandbox: "dangerFullAccess" })).error.code, "forbidden");
assert.equal((await send([])).error.code, "invalidArguments");

const newer = await call(client, "conversationCreate", { prompt: "7" });
const page = await call(client, "conversationsList", { limit: 1 });
const rest = await call(client, "conversationsList", { limit: 1, cursor: page.nextCursor });
assert.equal(page.conversations[0].conversationId, newer.conversationId);
assert.equal(rest.conversations[0].lastMessageId, branch.messageId);
assert.equal(rest.nextCursor, undefined);

if (mode === "http") {
  const other = await connect(otherToken);
  assert.deepEqual(await call(other, "conversationsList", {}), { conversations: [] });
  assert.equal((await stream(other, conversationId).result).error.code, "notFound");
  await other.close();
  await assert.rejects(connect("wrong"));
  // The server closes a session only when its calls have ended, so this shows that the cancel arrived.
  await client.transport.terminateSession();
}
await client.close();
console.log("passed");
