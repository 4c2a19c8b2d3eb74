// Keeps the page current: when the server says that something changed, it is fetched again.

import { morph } from "./morph.js";

const SHORTEST_REST_MS = 250;
const offline = document.getElementById("offline");
let stream;
let busy = false;
let stale = false;

async function load(address) {
  const response = await fetch(address);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

export async function unfold(details) {
  const part = details.open && details.querySelector(":scope > [data-src]");
  if (part) morph(part, (await load(part.dataset.src)).body);
}

async function update() {
  const page = (await load(location.href)).getElementById("page");
  const isAtEnd = (view) => view.scrollHeight - view.scrollTop - view.clientHeight < 24;
  const scrolledBack = tails().filter((view) => !isAtEnd(view));
  morph(document.getElementById("page"), page);
  tails().filter((view) => !scrolledBack.includes(view)).forEach(scrollToEnd);
  await Promise.all([...document.querySelectorAll("details[open]")].map(unfold));
}

export async function refresh() {
  stale = true;
  if (busy) return;
  busy = true;
  while (stale) {
    stale = false;
    const started = performance.now();
    await update().catch(console.warn);
    // A page that is slow to make is fetched less often.
    const rest = Math.max(SHORTEST_REST_MS, 3 * (performance.now() - started));
    await new Promise((resolve) => setTimeout(resolve, rest));
  }
  busy = false;
}

const tails = () => [...document.querySelectorAll("[data-follow]")];
const scrollToEnd = (view) => (view.scrollTop = view.scrollHeight);

// Browsers allow few connections to one host, so a hidden tab gives its stream up.
function connect() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource("/changes");
  stream.onmessage = refresh;
  stream.onopen = () => (offline.hidden = true);
  stream.onerror = () => (offline.hidden = false);
}

export function follow() {
  tails().forEach(scrollToEnd);
  document.addEventListener("visibilitychange", connect);
  connect();
}
