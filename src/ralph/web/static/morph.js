// Makes an element's content like another's with the fewest changes, so that focus, scrolling,
// selected text, typed text and unfolded sections all stay as the person left them.

const OURS = new Set(["open", "aria-busy"]);

export function morph(current, wanted) {
  const keys = new Set([...wanted.children].map((child) => child.id));
  [...current.children].filter((child) => child.id && !keys.has(child.id)).forEach(retire);

  let place = current.firstChild;
  for (const model of [...wanted.childNodes]) {
    const node = counterpart(model, place);
    if (node === place) place = place.nextSibling;
    else current.insertBefore(node, place);
    update(node, model);
  }
  while (place) {
    const next = place.nextSibling;
    retire(place);
    place = next;
  }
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
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.hasAttribute("data-src")) morph(node, model);
}
