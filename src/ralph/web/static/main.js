import { submit } from "./actions.js";
import { follow, refresh, unfold } from "./live.js";

// The cookie has taken over from the token, which need not stay in the address bar.
const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);

function closeMenus(outside) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu.contains(outside)) continue;
    if (!outside) menu.querySelector("summary").focus();
    menu.open = false;
  }
}

document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(null));
document.addEventListener("toggle", (event) => unfold(event.target), true);
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  await submit(event.target);
  refresh();
});

follow();
