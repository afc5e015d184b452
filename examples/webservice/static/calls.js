import { badge, button, el, fields, problem, sync, visible } from "./dom.js";
import { attempt, post } from "./service.js";

export const isWebURL = (url) => /^https?:\/\//i.test(url) && URL.canParse(url);

// readable drops a string's needless escapes. Other values stay as sent, digit for digit.
const readable = (json) => (json.startsWith('"') ? JSON.stringify(JSON.parse(json)) : json);
const drawArguments = (list) => list && el("dl", {}, list.flatMap((a) => [el("dt", {}, visible(a.Name)), el("dd", {}, visible(readable(a.JSON)))]));

// followed is the call that the person last acted on in this tab. It is kept in view.
let followed;

export async function startCall(tool, json) {
  followed = (await post("/api/calls", `{"Name":${JSON.stringify(tool.Name)},"Arguments":${json}}`)).ID;
}

// showCalls gives each call one card, which holds its questions and then its result.
export function showCalls(parent, calls) {
  sync(parent, calls, drawCard, (call) => call.ID);
  calls.forEach((call, i) => {
    const card = parent.children[i];
    const [head, questions, end] = card.children;
    card.classList.toggle("asking", !!call.Questions);
    let changed = sync(head, [{ ...call, Questions: call.Questions?.map((q) => q.Kind) }], drawHead);
    // While it runs, its forms are only hidden: an answer that was not sent comes back as it was typed.
    questions.hidden = !call.Questions;
    if (call.Questions || call.Outcome) changed = sync(questions, call.Questions, (q) => drawQuestion(call, q)) || changed;
    sync(end, call.Outcome && [call.Outcome], (o) => (o.Failure ? el("p", { className: "outcome" }, o.Text) : el("pre", { className: "outcome" }, o.Text)));
    const typing = document.activeElement.matches("#calls :is(input, textarea, select)") && !card.contains(document.activeElement);
    if (changed && call.ID === followed && !typing) card.scrollIntoView({ block: "nearest" });
  });
}

const drawCard = (call) => el("article", { id: `call-${call.Number}` }, el("div"), el("div"), el("div"));

const failures = { denied: "denied", cancelled: "cancelled", expired: "expired", outcome_unknown: "outcome unknown", login_required: "sign-in needed" };

function drawState({ Outcome, Questions }) {
  if (!Outcome) return badge(Questions ? "needs you" : "running", "wait");
  return Outcome.Failure ? badge(failures[Outcome.Failure] ?? "failed", "bad") : badge("done", "good");
}

// The number, the time and the arguments tell two calls of one tool apart.
function drawHead(call) {
  const failure = problem(call.Problem);
  const cancel = attempt(failure, () => post(`/api/calls/${(followed = call.ID)}/cancel`));
  return el("div", {},
    el("div", { className: "row" },
      el("h3", {}, call.Server && el("small", {}, `${call.Server} / `), call.Title),
      drawState(call)),
    el("div", { className: "row" },
      el("small", {}, `Call ${call.Number}, at ${new Date(call.Started).toLocaleTimeString()}`),
      !call.Outcome && button("Cancel", cancel, "cancel")),
    !call.Questions?.includes("approval") && drawArguments(call.Arguments), // An approval shows what will be sent.
    failure);
}

// The heading is the page's own words, so a server's form cannot pass for an approval.
function drawQuestion(call, q) {
  const approval = q.Kind === "approval";
  const form = fields(q.Fields);
  const failure = problem(q.Problem);
  const send = (Action, always) => attempt(failure, () => {
    const answer = JSON.stringify({ Action, Always: !!always, Extent: always?.Extent });
    followed = call.ID;
    return post(`/api/calls/${call.ID}/answers/${encodeURIComponent(q.ID)}`, Action === "accept" ? `{"Content":${form.json()},${answer.slice(1)}` : answer);
  });
  return el("div", { className: `question ${q.Kind}` },
    el("h4", {}, approval ? "Allow this tool to run?" : `The server “${q.Server}” asks`),
    el("p", {}, approval ? el("code", {}, visible(`${q.Server} / ${q.Tool}`)) : q.Message),
    q.Rule && el("p", {}, `Asked by ${q.Rule}`, q.Reason && `: ${q.Reason}`),
    q.URL && el("p", {}, isWebURL(q.URL) ? el("a", { href: q.URL, target: "_blank", rel: "noopener noreferrer" }, new URL(q.URL).href) : q.URL),
    drawArguments(q.Arguments),
    el("form", { onsubmit: send("accept") }, form.nodes, failure,
      el("div", { className: "actions" },
        el("button", { className: "primary" }, approval ? "Allow once" : "Send"),
        button(approval ? "Deny" : "Decline", send("decline"), "decline")),
      q.Always && el("details", {},
        el("summary", {}, "Always allow…"),
        el("div", { className: "always" }, q.Always.map((offer) => button(`Always allow ${visible(offer.Label)}`, send("accept", offer), `extent-${offer.Extent || "tool"}`))))));
}
