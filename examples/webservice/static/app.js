import { button, el, fields, sync, visible } from "./dom.js";

const byID = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const badge = (name) => el("span", { className: `badge ${name}` }, words(name));
// readable drops a string's needless escapes. Other values stay as sent, digit for digit.
const readable = (json) => (json.startsWith('"') ? JSON.stringify(JSON.parse(json)) : json);
const isWebURL = (url) => /^https?:\/\//i.test(url) && URL.canParse(url);

async function request(path, options) {
  const response = await fetch(path, options);
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  return text && JSON.parse(text);
}

const post = (path, body) => request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });

// attempt returns a handler that shows its failure in an element.
const attempt = (problem, action) => async (event) => {
  event.preventDefault();
  problem.textContent = "";
  await action(event).catch((error) => (problem.textContent = error.message));
};

function drawServer(server) {
  const problem = el("p", { className: "problem", role: "alert" }, server.Problem);
  const path = `/api/servers/${encodeURIComponent(server.Name)}`;
  const login = async () => {
    const { URL } = await post(`${path}/login`);
    if (isWebURL(URL)) location.assign(URL);
  };
  const needsLogin = server.State === "authentication_required";
  return el("article", { id: `server-${server.Name}` },
    el("div", { className: "row" },
      el("h3", {}, server.Name),
      badge(server.State),
      needsLogin && button("Sign in", attempt(problem, login), "primary login"),
      !needsLogin && server.Login === "oauth" && button("Sign out", attempt(problem, () => post(`${path}/logout`)), "logout"),
      server.State === "failed" && button("Try again", attempt(problem, () => post(`${path}/reconnect`)))),
    problem,
    (server.Tools ?? []).map((tool) => drawTool(server, tool)));
}

function drawTool(server, tool) {
  const form = fields(tool.Fields);
  const onsubmit = (event) => {
    event.preventDefault();
    call(server, tool, form.json());
  };
  return el("details", { id: tool.Name },
    el("summary", {}, el("strong", {}, tool.Title), el("small", {}, tool.Description)),
    el("form", { onsubmit }, form.nodes, el("div", { className: "actions" }, el("button", { className: "primary" }, "Run"))));
}

async function call(server, tool, json) {
  const state = badge("running");
  const output = el("pre", {});
  byID("calls").prepend(el("article", {}, el("div", { className: "row" }, el("h3", {}, el("small", {}, `${server.Name} / `), tool.Title), state), output));
  byID("activity").firstElementChild.scrollIntoView({ block: "nearest" });
  const result = await post("/api/call", `{"Name":${JSON.stringify(tool.Name)},"Arguments":${json}}`)
    .catch((error) => ({ Text: error.message, Failure: "failed" }));
  state.replaceWith(result.Failure ? el("span", { className: "badge failed" }, words(result.Failure)) : badge("done"));
  output.textContent = result.Text;
}

// The heading is the page's own words, so a server's form cannot pass for an approval.
function drawQuestion(q) {
  const approval = q.Kind === "approval";
  const form = fields(q.Fields);
  const problem = el("p", { className: "problem", role: "alert" });
  const covers = el("select", { name: "extent" }, el("option", { value: "" }, "with any arguments"),
    (q.Extents ?? []).map((offer) => el("option", { value: offer.Extent }, visible(offer.Label))));
  const send = (action, remember = "") => attempt(problem, () =>
    post("/api/answer", `{"ID":${JSON.stringify(q.ID)},"Action":"${action}","Remember":${JSON.stringify(remember)},"Extent":${JSON.stringify(covers.value)},"Content":${action === "accept" ? form.json() : "{}"}}`));
  const lasting = { session: "Allow in this conversation", always: "Always allow" };
  return el("article", { className: `question ${q.Kind}` },
    el("h3", {}, approval ? "Allow this tool to run?" : `The server “${q.Server}” asks`),
    el("p", {}, approval ? el("code", {}, visible(`${q.Server} / ${q.Tool}`)) : q.Message),
    q.URL && el("p", {}, isWebURL(q.URL) ? el("a", { href: q.URL, target: "_blank", rel: "noopener noreferrer" }, new URL(q.URL).href) : q.URL),
    q.Arguments && el("dl", {}, q.Arguments.flatMap((a) => [el("dt", {}, visible(a.Name)), el("dd", {}, visible(readable(a.JSON)))])),
    q.Rule && el("p", {}, `Asked by ${q.Rule}`, q.Reason && `: ${q.Reason}`),
    el("form", { onsubmit: send("accept") }, form.nodes,
      q.Extents && el("label", {}, el("span", {}, "If you allow it more than once, that covers calls"), covers),
      problem,
      el("div", { className: "actions" },
        el("button", { className: "primary" }, approval ? "Allow once" : "Send"),
        (q.Remember ?? []).map((scope) => scope in lasting && button(lasting[scope], send("accept", scope), scope)),
        button(approval ? "Deny" : "Decline", send("decline"), "decline"))));
}

function drawApproval(a) {
  const problem = el("p", { className: "problem", role: "alert" });
  return el("article", {},
    el("div", { className: "row" },
      el("h3", {}, el("small", {}, `${a.Server} / `), visible(a.Tool)),
      button("Revoke", attempt(problem, () => post(`/api/approvals/${a.ID}/revoke`)), "revoke")),
    el("p", {}, `${a.Scope === "always" ? "Always allowed" : "Allowed in this conversation"} ${visible(a.Label) || "with any arguments"}`),
    problem);
}

for (let version = ""; ;) {
  try {
    const state = await request(`/api/state?after=${version}`);
    version = state.Version;
    byID("offline").hidden = true;
    byID("user").textContent = state.User;
    sync(byID("servers"), state.Servers, drawServer);
    sync(byID("approvals"), state.Approvals, drawApproval);
    byID("approvals").previousElementSibling.hidden = !state.Approvals;
    const shown = byID("questions").lastChild;
    sync(byID("questions"), state.Questions, drawQuestion);
    if (byID("questions").lastChild !== shown) byID("questions").lastChild?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    version = "";
    Object.assign(byID("offline"), { hidden: false, textContent: `Trying to reach the service: ${error.message}` });
    await new Promise((resume) => setTimeout(resume, 2000));
  }
}
