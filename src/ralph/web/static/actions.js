// Sends a form or downloads a file, and shows what the server says of it.

import { OUT_OF_DATE, save, withToken } from "./server.js";

const toast = document.getElementById("toast");
let toastTimer;

function say(message, wentWell) {
  toast.textContent = message.replaceAll("`", "");
  toast.className = wentWell ? "" : "bad";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), wentWell ? 4000 : 12000);
}

function sayFailure(response) {
  if (!response) say("The dashboard did not answer. Is ralph ui still running?", false);
  else if (response.status === 401) say(OUT_OF_DATE, false);
  else say(`The dashboard could not do that (error ${response.status}).`, false);
}

const send = (address, options) => fetch(withToken(address), options).catch(() => null);

export async function submit(form, button) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const fields = () => JSON.stringify(Object.fromEntries(new FormData(form)));
  const sent = fields();
  const response = await send(form.getAttribute("action"), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(Object.fromEntries(new FormData(form, button))),
  });
  const answer = response?.status !== 401 && (await response?.json().catch(() => null));
  form.ariaBusy = null;
  if (!answer) return sayFailure(response);
  say(answer.message, response.ok);
  if (response.ok && fields() === sent) form.reset(); // What was typed meanwhile has not been sent.
  if (answer.goTo) location.assign(answer.goTo);
}

export async function download(address) {
  const response = await send(address);
  if (response?.ok) save(await response.text(), response.headers.get("Content-Disposition"));
  else sayFailure(response);
}
