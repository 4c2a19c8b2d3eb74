// Sends a form, and shows what the server says of it.

const toast = document.getElementById("toast");
let toastTimer;

function say(message, wentWell) {
  toast.textContent = message;
  toast.className = wentWell ? "" : "bad";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), wentWell ? 4000 : 12000);
}

export async function submit(form) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
    });
    const { message, goTo } = await response.json();
    say(message.replaceAll("`", ""), response.ok);
    if (response.ok) form.reset();
    if (goTo) location.assign(goTo);
  } catch {
    say("The dashboard did not answer. Is ralph ui still running?", false);
  } finally {
    form.ariaBusy = null;
  }
}
