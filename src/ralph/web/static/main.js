import { download, submit } from "./actions.js";
import { guardClicks } from "./clicks.js";
import { follow, refresh, unfold } from "./live.js";
import { openPage } from "./opening.js";
import { keepDrafts } from "./patch.js";

function closeMenus(outside) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu.contains(outside)) continue;
    if (!outside) menu.querySelector("summary").focus();
    menu.open = false;
  }
}

document.addEventListener("click", (event) => {
  closeMenus(event.target);
  const report = event.target.closest("a[href^='/runs/'][href$='/report']");
  if (!report) return;
  event.preventDefault();
  download(report.href);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus(null);
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit(event.target.form.querySelector("button"));
  }
});
document.addEventListener("toggle", (event) => unfold(event.target), true);
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  await submit(event.target, event.submitter);
  refresh();
});

guardClicks();
keepDrafts();
if (openPage()) follow();
