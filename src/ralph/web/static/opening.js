// Fills in the empty page that the server gives for an address without the token.

import { morph } from "./morph.js";
import { getNow, parse, save, takeToken } from "./server.js";

// Returns whether the page is one that can be kept current.
export function openPage() {
  const unopened = document.getElementById("unopened");
  takeToken(!unopened);
  if (!unopened) return true;

  const answer = getNow(location.href);
  if (answer.status === 401) return false;
  const disposition = answer.getResponseHeader("Content-Disposition");
  const page = parse(answer.responseText);
  const content = !disposition && page.getElementById("page");
  if (content) {
    morph(document.getElementById("page"), content);
    document.title = page.title;
    return true;
  }
  if (disposition) save(answer.responseText, disposition);
  document.title = "Ralph";
  unopened.replaceChildren(...(disposition ? ["The file has been downloaded."] : page.body.childNodes));
  return false;
}

// Puts the project that the server chose into the address, so that a run elsewhere does not change it.
export function pinProject() {
  const project = document.getElementById("projects")?.dataset.project;
  const address = new URL(location);
  if (!project || address.searchParams.get("project")) return;
  address.searchParams.set("project", project);
  history.replaceState(null, "", address);
}
