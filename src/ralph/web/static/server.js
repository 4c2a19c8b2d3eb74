// Requests to the dashboard. Each carries the token, which is kept where no other port can read it.

export const OUT_OF_DATE = "The dashboard has been restarted, so this page is out of date. Open the new address that ralph ui printed.";

export function withToken(address) {
  const url = new URL(address, location);
  url.searchParams.set("token", localStorage.getItem("token") ?? "");
  return url;
}

// Moves the token from the address bar to storage. One that the server refused must not replace a good one.
export function takeToken(wasAccepted) {
  const address = new URL(location);
  if (wasAccepted && address.searchParams.has("token")) localStorage.setItem("token", address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Blocks, so that the page is whole before the browser draws it and restores its scroll position.
export function getNow(address) {
  const request = new XMLHttpRequest();
  request.open("GET", withToken(address), false);
  request.send();
  return request;
}

// Saves from memory, since a browser records a download's address beside the file.
export function save(text, disposition) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/html" }));
  link.download = disposition.match(/filename="(.*)"/)[1];
  link.click();
}
