// A click must go to the button that the person aimed at. So the second click of a
// double click does nothing, and neither does a click on a button that has only just
// appeared or moved, as when a card above it is answered, here or in another tab.

const settleTime = 600;
const timers = new WeakMap();

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button && (event.detail > 1 || button.ariaDisabled)) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

const places = () => new Map([...document.querySelectorAll(":is(#calls, #approvals) button")].map((button) => {
  const { x, y } = button.getBoundingClientRect();
  return [button, `${Math.round(x)},${Math.round(y)}`];
}));

// guardClicks runs a change to the page, and briefly disables the buttons that it moved.
export function guardClicks(change) {
  const before = places();
  change();
  for (const [button, place] of places()) {
    if (before.get(button) === place) continue;
    button.ariaDisabled = "true";
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(() => (button.ariaDisabled = null), settleTime));
  }
}
