// Ensures that one press takes one step, by ignoring the second click of a double click and key repeats.

/** `step` is called for Ctrl+Enter anywhere in `area`. */
export function guardPresses(area, step) {
  let beganOnSubmit = false;
  // The page may have changed after the first click, so the two clicks need not land on the same element.
  const onclick = (event) => {
    const isOnSubmit = Boolean(event.target.closest("#step, #again, #reset-button"));
    if (event.detail <= 1) beganOnSubmit = isOnSubmit;
    else if (beganOnSubmit || isOnSubmit) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  document.addEventListener("click", onclick, true);
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const isShortcut = event.ctrlKey || event.metaKey;
    if (isShortcut || (event.repeat && event.target.matches("button, input"))) event.preventDefault();
    if (isShortcut && !event.repeat) step();
  });
}
