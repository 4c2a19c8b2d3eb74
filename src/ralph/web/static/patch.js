// Changes a part of the page, and keeps what the person was doing: typing, reading back, or working by keyboard.

import { watchPointer } from "./clicks.js";
import { morph } from "./morph.js";

export function patch(current, wanted) {
  const restorers = [watchTails(), watchFocus(), watchPointer()];
  morph(current, wanted);
  restoreDrafts();
  restorers.forEach((restore) => restore());
}

const tails = () => [...document.querySelectorAll("[data-follow]")];
const isAtEnd = (view) => view.scrollHeight - view.scrollTop - view.clientHeight < 24;

export const scrollTailsToEnd = () => tails().forEach((view) => (view.scrollTop = view.scrollHeight));

// A view follows its end unless it is scrolled back. Then it is marked, so that `morph` drops none of its lines.
function watchTails() {
  const positions = new Map();
  for (const view of tails()) {
    if (view.toggleAttribute("data-scrolled-back", !isAtEnd(view))) positions.set(view, view.scrollTop);
  }
  return () => {
    for (const view of tails()) {
      const position = positions.get(view) ?? view.scrollHeight;
      if (view.scrollTop !== position) view.scrollTop = position;
    }
  };
}

// If the focused control goes away, its nearest remaining container takes the focus. Another button would act on a second Enter.
function watchFocus() {
  const candidates = [];
  for (let node = document.activeElement; node && node !== document.body; node = node.parentElement) candidates.push(node);
  return () => {
    if (candidates[0] === document.activeElement) return;
    for (const node of candidates.filter((candidate) => candidate.isConnected)) {
      if (node.tabIndex < 0) node.tabIndex = -1;
      node.focus({ preventScroll: true });
      if (node === document.activeElement) return;
    }
  };
}

// Unsent text, by form and field, for a form that is taken off the page and comes back.
const drafts = new Map();
const TEXT_FIELDS = "form[id] :is(textarea, input:not([type]), [type=text])";
const keyOf = (field) => `${field.form.getAttribute("id")} ${field.name}`;

function restoreDrafts() {
  for (const field of document.querySelectorAll(TEXT_FIELDS)) {
    const draft = drafts.get(keyOf(field));
    if (draft !== undefined && field.value !== draft) field.value = draft;
  }
}

export function keepDrafts() {
  document.addEventListener("input", ({ target }) => target.matches(TEXT_FIELDS) && drafts.set(keyOf(target), target.value));
  document.addEventListener("reset", ({ target }) => target.querySelectorAll(TEXT_FIELDS).forEach((field) => drafts.delete(keyOf(field))));
}
