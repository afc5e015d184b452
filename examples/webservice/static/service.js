const unreachable = "The service cannot be reached. Try again shortly.";

// request throws only words for a person: the service's own, never a proxy's or the browser's.
export async function request(path, options) {
  let response, text;
  try {
    response = await fetch(path, { signal: AbortSignal.timeout(30000), ...options });
    text = await response.text();
  } catch {
    throw new Error(unreachable);
  }
  if (response.ok) return text && JSON.parse(text);
  throw new Error((response.headers.has("Content-Security-Policy") && text.trim()) || unreachable);
}

let wake = () => {};
let lastAction = 0;

export async function post(path, body) {
  try {
    return await request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  } finally {
    lastAction = Date.now();
    wake();
  }
}

// nextPoll resolves when it is time to ask for the state again. No request stays
// open meanwhile, since all of a browser's tabs share six connections.
export const nextPoll = () => new Promise((resolve) => {
  wake = resolve;
  setTimeout(resolve, Date.now() - lastAction < 2000 ? 200 : document.hidden ? 10000 : 1000);
});

document.addEventListener("visibilitychange", () => wake());

// attempt returns a handler that runs once at a time, and shows its failure in an element.
export function attempt(problem, action) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    problem.textContent = "";
    await action().catch((error) => (problem.textContent = error.message));
    busy = false;
  };
}
