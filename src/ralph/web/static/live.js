// Keeps the page current: when the server says that something changed, it is fetched again.

import { pinProject } from "./opening.js";
import { patch, scrollTailsToEnd } from "./patch.js";
import { OUT_OF_DATE, parse, withToken } from "./server.js";

const SHORTEST_REST_MS = 250;
const STOPPED = "The dashboard has stopped, so this page is out of date. Run ralph ui to open a new one.";
const offline = document.getElementById("offline");
let stream;
let busy = false;
let stale = false;

function showOffline(message) {
  if (offline.textContent !== message) offline.textContent = message;
  offline.hidden = !message;
}

async function load(address) {
  const response = await fetch(withToken(address));
  if (response.status === 401) {
    showOffline(OUT_OF_DATE);
    throw new Error(OUT_OF_DATE);
  }
  return parse(await response.text());
}

export async function unfold(details) {
  const part = details.open && details.querySelector(":scope > [data-src]");
  if (!part) return;
  const loaded = await load(part.dataset.src).catch(console.warn);
  // A refusal comes as a whole page, of which only the message belongs here.
  if (loaded && part.isConnected) patch(part, loaded.getElementById("main") ?? loaded.body);
}

async function update() {
  const page = await load(location.href);
  patch(document.getElementById("page"), page.getElementById("page"));
  document.title = page.title;
  pinProject();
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

// Browsers allow few connections to one host, so a hidden tab gives its stream up.
function connect() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(withToken("/changes"));
  stream.onmessage = refresh;
  stream.onopen = () => showOffline("");
  // A stream tries again if nothing answers, and closes if it is refused.
  stream.onerror = () => showOffline(stream.readyState === EventSource.CLOSED ? OUT_OF_DATE : STOPPED);
}

export function follow() {
  pinProject();
  scrollTailsToEnd();
  document.addEventListener("visibilitychange", connect);
  window.addEventListener("storage", connect); // Another tab has opened the new address.
  connect();
}
