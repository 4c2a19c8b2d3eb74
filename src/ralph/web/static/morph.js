// Makes an element's content like another's with the fewest changes, so that focus, scrolling,
// selected text, typed text and unfolded sections all stay as the person left them.

// The attributes that the person or the script sets, and the server does not.
const OURS = new Set(["open", "aria-busy", "aria-disabled", "data-scrolled-back", "style"]);

export function morph(current, wanted) {
  const keys = new Set([...wanted.children].map((child) => child.id));
  [...current.children].filter((child) => child.id && !keys.has(child.id)).forEach(retire);

  let place = current.firstChild;
  for (const model of [...wanted.childNodes]) {
    const node = counterpart(model, place);
    // Moving an element would lose its focus and its scroll position, so what stands before it goes instead.
    while (node.parentNode === current && place && place !== node && !place.id) place = retireAndStep(place);
    if (node === place) place = place.nextSibling;
    else current.insertBefore(node, place);
    update(node, model);
  }
  while (place) place = retireAndStep(place);
}

function retireAndStep(node) {
  const next = node.nextSibling;
  retire(node);
  return next;
}

// An element with an id may come back elsewhere, as a run does when it ends.
const retired = new Map();

function retire(node) {
  if (!retired.size) queueMicrotask(() => retired.clear());
  for (const named of [node, ...(node.querySelectorAll?.("[id]") ?? [])]) retired.set(named.id, named);
  node.remove();
}

function counterpart(model, place) {
  const known = model.id ? (document.getElementById(model.id) ?? retired.get(model.id)) : !place?.id && place;
  return known?.nodeName === model.nodeName ? known : document.importNode(model, false);
}

function update(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (OURS.has(name) || value === node.getAttribute(name)) continue;
    if (name === "tabindex" && node === document.activeElement) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.hasAttribute("data-src") && !wouldLoseLines(node, model)) morph(node, model);
}

// The server keeps only the newest lines. A view that is scrolled back waits for them until it is at its end again.
function wouldLoseLines(view, model) {
  return view.hasAttribute("data-scrolled-back") && !model.textContent.startsWith(view.textContent.trimEnd());
}
