import { showCalls } from "./calls.js";
import { guardClicks } from "./clicks.js";
import { sync } from "./dom.js";
import { drawApproval, showServers } from "./servers.js";
import { nextPoll, request } from "./service.js";

const byID = (id) => document.getElementById(id);
const say = (id, text) => {
  if (byID(id).textContent !== text) Object.assign(byID(id), { textContent: text, hidden: !text });
};

// Anyone can link here with any query, so it only picks among the page's own words.
const signIn = new URLSearchParams(location.search).get("sign-in");
if (signIn) {
  say("sign-in", signIn === "declined" ? "The sign-in was cancelled. Nothing has changed." : "The sign-in did not work, or took too long. Please try again.");
  history.replaceState(null, "", "/");
  document.addEventListener("click", () => (byID("sign-in").style.visibility = "hidden"), { once: true });
}

const title = document.title;

// pointToQuestions offers a way to the open questions when none is on the screen.
function pointToQuestions() {
  const cards = [...document.querySelectorAll(".asking")];
  const onScreen = cards.map((card) => card.getBoundingClientRect()).some((box) => box.bottom > 0 && box.top < innerHeight - 100);
  say("waiting", cards.length && !onScreen ? `${cards.length} ${cards.length === 1 ? "call needs" : "calls need"} you` : "");
  document.title = cards.length ? `(${cards.length}) ${title}` : title;
}

addEventListener("scroll", pointToQuestions);
byID("waiting").onclick = () => guardClicks(() => document.querySelector(".asking")?.scrollIntoView());

function show(state) {
  say("user", state.User);
  say("notice", state.Notice);
  showServers(byID("servers"), state.Servers ?? []);
  sync(byID("approvals"), state.Approvals, drawApproval);
  showCalls(byID("calls"), state.Calls);
  pointToQuestions();
}

// The page holds nothing of its own, so a reload or another tab shows the same.
for (let failures = 0; ; await nextPoll()) {
  try {
    const state = await request("/api/state");
    failures = 0;
    guardClicks(() => show(state));
  } catch (error) {
    // One failure is no news: a replica may have ended, and the next request goes to another.
    if (++failures > 1) guardClicks(() => say("notice", `This page may be out of date. ${error.message}`));
  }
}
