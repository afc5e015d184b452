import { isWebURL, startCall } from "./calls.js";
import { badge, button, el, fields, problem, sync, visible } from "./dom.js";
import { attempt, post } from "./service.js";

// Each replica has its own connections, so a server may be connected on one and not
// yet on the next. To the person both are ready.
const states = {
  connected: ["ready", "good"], not_started: ["ready", "good"], starting: ["starting", "wait"],
  authentication_required: ["sign-in needed", "wait"], failed: ["cannot be reached", "bad"],
};

export function showServers(parent, servers) {
  sync(parent, servers, (server) => el("article", { id: `server-${server.Name}` }, el("div"), el("div")), (server) => server.Name);
  servers.forEach(({ Name, State, Login, Tools }, i) => {
    const [head, tools] = parent.children[i].children;
    if (State === "starting" && tools.children.length) return; // Keep what was typed.
    const signedIn = Login === "oauth" || (Login === "unknown" && !!head.querySelector(".logout"));
    sync(head, [{ Name, State: State === "not_started" ? "connected" : State, signedIn }], drawHead);
    sync(tools, Tools, drawTool);
  });
}

function drawHead({ Name, State, signedIn }) {
  const failure = problem();
  const path = `/api/servers/${encodeURIComponent(Name)}`;
  const login = async () => {
    const { URL } = await post(`${path}/login`);
    if (isWebURL(URL)) location.assign(URL);
  };
  const needsLogin = State === "authentication_required";
  return el("div", {},
    el("div", { className: "row" },
      el("h3", {}, Name),
      badge(...(states[State] ?? ["off"])),
      needsLogin && button("Sign in", attempt(failure, login), "primary login"),
      !needsLogin && signedIn && button("Sign out", attempt(failure, () => post(`${path}/logout`)), "logout"),
      State === "failed" && button("Try again", attempt(failure, () => post(`${path}/reconnect`)))),
    failure);
}

function drawTool(tool) {
  const form = fields(tool.Fields);
  const failure = problem();
  return el("details", { id: tool.Name },
    el("summary", {}, el("strong", {}, tool.Title), el("small", {}, tool.Description)),
    el("form", { onsubmit: attempt(failure, () => startCall(tool, form.json())) }, form.nodes, failure,
      el("div", { className: "actions" }, el("button", { className: "primary" }, "Run"))));
}

export function drawApproval(approval) {
  const failure = problem();
  return el("article", {},
    el("div", { className: "row" },
      el("h3", {}, el("small", {}, `${approval.Server} / `), visible(approval.Tool)),
      button("Revoke", attempt(failure, () => post(`/api/approvals/${approval.ID}/revoke`)), "revoke")),
    el("p", {}, visible(approval.Label)),
    failure);
}
