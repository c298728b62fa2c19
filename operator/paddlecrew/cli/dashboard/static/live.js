// Keeps the page up to date, and remembers which runs are ticked. The server renders and escapes everything.
"use strict";

const main = document.querySelector("main");
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
// A slow answer is asked for less often, so that a large namespace does not keep the cluster busy.
const REST_PER_WORK = 4;
const LONGEST_REST = 15000;

async function load(address) {
  const response = await fetch(address).catch(() => {
    throw new Error("paddlecrew dashboard has ended; start it again, and open its new address");
  });
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? text);
  return page;
}

function renew(part, page) {
  const fresh = page.getElementById(part.id);
  const selection = getSelection();
  const inUse = part.matches(":active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
  if (!fresh || inUse || fresh.innerHTML === part.innerHTML) return;
  const controls = () => [...part.querySelectorAll("a, input")];
  const focused = controls().indexOf(document.activeElement);
  const atEnd = part.scrollHeight - part.scrollTop - part.clientHeight < 20;
  part.replaceChildren(...fresh.childNodes);
  controls()[focused]?.focus({ preventScroll: true });
  if (atEnd) part.scrollTop = part.scrollHeight;
  showChosen();
}

// What was last known stays on the page, under the reason why it is old.
async function follow(holder, address, apply, waitsFirst) {
  const alert = Object.assign(document.createElement("p"), { className: "alert", role: "alert" });
  const seconds = holder.dataset.every;
  await sleep(waitsFirst ? seconds * 1000 : 0);
  for (let again = true; again; ) {
    while (document.hidden) await sleep(500);
    const began = Date.now();
    again = "every" in main.dataset;
    try {
      apply(await load(address));
      alert.remove();
    } catch (error) {
      alert.textContent = error.message;
      holder.before(alert);
      again = true;
    }
    await sleep(Math.max(seconds * 1000, Math.min((Date.now() - began) * REST_PER_WORK, LONGEST_REST)));
  }
}

function renewPage(page) {
  if ("broken" in main.dataset) location.reload();
  for (const part of main.querySelectorAll("[data-live]")) renew(part, page);
  if (!("every" in page.querySelector("main").dataset)) delete main.dataset.every;
}

// A later dashboard on this port may show another namespace.
const STORE = new URL(".", location).pathname;
const chosen = new Set(JSON.parse(sessionStorage.getItem(STORE)));
const chooser = document.getElementById("chosen");

function showChosen() {
  sessionStorage.setItem(STORE, JSON.stringify([...chosen]));
  for (const box of main.querySelectorAll("[type=checkbox]")) box.checked = chosen.has(box.value);
  const link = chooser.querySelector("a");
  link.href = `compare?${new URLSearchParams([...chosen].map((run) => ["run", run]))}`;
  link.textContent = `Compare ${chosen.size}`;
  chooser.hidden = !chosen.size;
}

main.addEventListener("change", ({ target }) => {
  if (target.type !== "checkbox") return;
  target.checked ? chosen.add(target.value) : chosen.delete(target.value);
  showChosen();
});
chooser.querySelector("button").addEventListener("click", () => {
  chosen.clear();
  showChosen();
});

showChosen();
if ("every" in main.dataset) follow(main, location.href, renewPage, true);
for (const part of main.querySelectorAll("[data-source]")) {
  follow(part, part.dataset.source, (page) => renew(part, page), false);
}
