// Refuses clicks that were meant for another control: one that has just moved or changed under the pointer takes none.

const GUARD_MS = 700; // Longer than the usual double click, and than the time that it takes to notice a change.
const CONTROLS = "a, button, summary";
const timers = new WeakMap();
let pointer;

const underPointer = () => pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS);

// An element can stay in place and come to do something else.
function purposeOf(control) {
  const form = control?.form;
  if (!form) return control?.getAttribute("href");
  const hidden = [...form.querySelectorAll("[type=hidden]")].map((field) => field.value);
  return JSON.stringify([form.getAttribute("action"), control.textContent, hidden]);
}

// Call it before the page changes, and the function that it returns afterwards.
export function watchPointer() {
  const before = underPointer();
  const purpose = purposeOf(before);
  return () => {
    const control = underPointer();
    if (!control || (control === before && purposeOf(control) === purpose)) return;
    control.ariaDisabled = "true";
    clearTimeout(timers.get(control));
    timers.set(control, setTimeout(() => (control.ariaDisabled = null), GUARD_MS));
  };
}

function refuseStrayClick(event) {
  const control = event.target.closest(CONTROLS);
  // `detail` is 0 from the keyboard. It is 2 for the second half of a double click, even if the first opened this page.
  if (!control || !event.detail || !(control.ariaDisabled || (control.form && event.detail > 1))) return;
  event.preventDefault();
  event.stopPropagation();
}

export function guardClicks() {
  for (const type of ["pointermove", "pointerdown"]) {
    document.addEventListener(type, (event) => (pointer = { x: event.clientX, y: event.clientY }));
  }
  document.addEventListener("click", refuseStrayClick, true);
}
