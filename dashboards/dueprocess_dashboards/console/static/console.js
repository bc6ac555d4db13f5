// The server draws every page. This keeps one current, sends its forms to the JSON API, and gives it keys.

import { restoreDrafts, saveDrafts } from "./drafts.js";

const main = document.querySelector("main");
const freshness = document.getElementById("freshness");
const box = document.getElementById("toast");
export const source = main.dataset.source ?? location.href;
export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

// Whose page this is

const login = document.body.dataset.login ?? "";
let closed = false;

function clear() {
  main.replaceChildren();
  document.title = "Dueprocess";
}

/** Every request says whom the page was drawn for. Once that login is over, the page shows nothing more. */
async function ask(url, options = {}) {
  const headers = { "Content-Type": "application/json", "Dueprocess-Login": login };
  const response = await fetch(url, { ...options, headers, redirect: "manual" });
  const refusal = response.status === 403 && !options.method; // a write may only lack the role
  const lapsed = response.type === "opaqueredirect" || response.status === 401 || refusal;
  if (!closed && (lapsed || response.status === 412)) {
    closed = true;
    const kept = saveDrafts(login) ? " What you typed is kept, and has not been saved." : "";
    if (lapsed) sessionStorage.lapsed = `Your login has ended.${kept}`;
    clear();
    const notice = document.getElementById("other-login").content;
    const link = notice.querySelector("[href='/login']"); // none behind a sign-on proxy
    const { pathname, search } = new URL(source, location);
    link?.setAttribute("href", `/login?${new URLSearchParams({ next: pathname + search })}`);
    if (!lapsed) main.append(notice);
    else if (link) location.replace(link.getAttribute("href")); // a reload could come under the next login
    else location.reload();
  }
  if (closed) throw new Error("the login of this page is over");
  return response;
}

// A browser may keep a page that was left, and show it on Back without asking.
addEventListener("pagehide", () => login && clear());
addEventListener("pageshow", ({ persisted }) => {
  for (const form of document.querySelectorAll("form[action][autocomplete=off]")) form.reset(); // the menus say what the figures are of
  if (persisted && login) refresh().then(fillNames, () => main.hasChildNodes() || location.reload());
});

// Staying current

/** Make `node` equal `fresh`, touching only what differs, so that focus, scrolling and open sections stay. */
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id || !(node instanceof Element)) {
    return node.replaceWith(fresh);
  }
  if (node.matches("[data-keep], [data-filters]:focus-within")) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  // Sections come and go ahead of a form that is being filled in, so a child with an id is found by it.
  const children = new Set(node.childNodes);
  const named = new Map([...node.children].filter((child) => child.id).map((child) => [child.id, child]));
  const unnamed = [...children].filter((child) => !child.id);
  const pairs = [...fresh.childNodes].map((child) => [child.id ? named.get(child.id) : unnamed.shift(), child]);
  for (const [old] of pairs) children.delete(old);
  for (const gone of children) gone.remove();
  pairs.forEach(([old, child], place) => {
    if (!old || old !== node.childNodes[place]) node.insertBefore(old ?? child, node.childNodes[place] ?? null);
    if (old) update(old, child);
  });
}

let drawn = performance.timeOrigin;
let asked = 0;
let latest = 0;

export async function refresh() {
  const [began, number] = [Date.now(), ++asked];
  const response = await ask(source, { signal: AbortSignal.timeout(60_000) });
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("#freshness")) throw new Error("a proxy answered with its own page");
  if (closed || number < latest) return; // a later request may have been answered first
  if (!login) return location.reload(); // it was drawn before the service could tell for whom
  [drawn, latest] = [began, number];
  document.title = fresh.title;
  update(main, fresh.querySelector("main"));
}

/** A page that does not keep current, or that nobody is looking at, is drawn again only for an erasure. */
async function refreshIfDue() {
  if (document.hidden || !("live" in main.dataset)) {
    const age = Math.max(Math.ceil((Date.now() - drawn) / 1000), 0);
    const response = await ask(`/outdated?age=${age}`, { signal: AbortSignal.timeout(60_000) });
    if (!(await response.json())) return;
  }
  await refresh();
}

function showFreshness(failing) {
  const stale = document.body.classList.toggle("stale", failing && "live" in main.dataset);
  const since = new Date(drawn).toISOString().slice(11, 19);
  freshness.textContent = stale ? `Not updated since ${since} UTC` : "live" in main.dataset ? "Live" : "";
}

/** A page on a wall must never pass old figures off as live. */
async function stayCurrent() {
  let took = 0;
  showFreshness(false);
  while (!closed && (login || "live" in main.dataset)) {
    await sleep(Math.min(Math.max(2000, 5 * took), 30_000)); // a slow store is asked less often
    const began = performance.now();
    const overdue = setTimeout(showFreshness, Math.min(Math.max(5000, 2 * took), 20_000), true);
    showFreshness(await refreshIfDue().then(() => false, () => true));
    clearTimeout(overdue);
    took = performance.now() - began;
  }
  document.body.classList.remove("stale");
  freshness.textContent = "";
}

// Writing

let toastTimer;

export function toast(text, tone = "") {
  Object.assign(box, { textContent: text, className: tone, hidden: false });
  (document.querySelector("dialog[open]") ?? document.body).append(box);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), tone ? 15_000 : 2500);
}

/** The API's reply. Any failure is an error in plain words; `unsure` is set if the service may have acted all the same. */
async function call(method, url, body) {
  const failure = (message, unsure) => Object.assign(new Error(message), { unsure });
  const response = await ask(url, { method, body: JSON.stringify(body), signal: AbortSignal.timeout(20_000) }).catch((error) => {
    if (closed) throw error;
    throw error.name === "TimeoutError" ? failure("the service did not answer in time", true) : failure("the service cannot be reached");
  });
  const reply = await response.json().catch(() => undefined);
  if (response.ok && reply !== undefined) return reply;
  if (typeof reply?.detail === "string") throw failure(reply.detail.replace(/\.$/, ""));
  throw failure(`the service is not answering, and a proxy did in its place (${response.status})`, response.status === 504);
}

const sending = new Set();

/** The one way to write. It gives the reply if the service took it; otherwise it says why, and gives null. */
export async function send(method, url, body) {
  const request = JSON.stringify([method, url, body]);
  if (sending.has(request)) return null; // a double click
  sending.add(request);
  const slow = setTimeout(toast, 1000, "Saving…", "waiting");
  try {
    const reply = await call(method, url, body);
    if (box.className) box.hidden = true;
    return reply ?? {};
  } catch (error) {
    toast(`${error.unsure ? "Perhaps not" : "Not"} saved: ${error.message}.${closed ? "" : " Nothing that you typed is lost."}`, "bad");
    return null;
  } finally {
    clearTimeout(slow);
    sending.delete(request);
  }
}

/** A change is stored a moment after it is taken, so look until the page has changed. */
async function showSaved({ warning }) {
  toast(warning ? `Saved. ${warning}` : "Saved", warning ? "warning" : "");
  const shown = () => [...main.querySelectorAll("#silences, #firing")].map((e) => e.textContent).join();
  const before = shown();
  for (let tries = 1; tries <= 30 && shown() === before; tries++) {
    await sleep(200 * tries);
    await refresh().catch(() => {});
  }
}

export function fillNames() {
  for (const field of document.querySelectorAll("input[name=by]:not([type=hidden])")) field.value = localStorage.reviewer ?? "";
}

/** A browser takes spaces for an answer. This comes ahead of every other listener. */
addEventListener("submit", (event) => {
  const blank = [...event.target.querySelectorAll("[required]")].find((field) => !field.value.trim());
  if (!blank) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  blank.value = "";
  blank.reportValidity();
}, { capture: true });

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id === "logout") closed = true; // or a refresh could notice first, and cut the navigation short
  if (form.dataset.review || form.dataset.problem) event.preventDefault(); // the script that sends it may still be loading
  if (!("post" in form.dataset)) return;
  event.preventDefault();
  const body = Object.fromEntries([...new FormData(form, event.submitter)].filter(([, value]) => value.trim()));
  if (form.elements.by) localStorage.reviewer = body.by ?? "";
  const reply = await send("POST", form.dataset.post, body);
  if (!reply) return;
  form.closest("dialog")?.close();
  fillNames();
  showSaved(reply);
});

/** The service queues a few runs for each request, so spending ends when the button is pressed again or the page is left. */
async function askModel(button) {
  const going = button.toggleAttribute("data-going");
  button.textContent = going ? "Stop" : "Ask the model";
  if (!going) return;
  try {
    for (let state = { queued: [] }; "going" in button.dataset; await sleep(1000)) {
      state = await call("POST", "/api/v1/ask", { ...JSON.parse(button.dataset.ask), queued: state.queued });
      await refresh().catch(() => {});
      if (!state.queued.length) break;
    }
  } catch (error) {
    toast(`Stopped: ${error.message}.`, "bad");
  }
  if ("going" in button.dataset) askModel(button);
}

addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.ask) return askModel(button);
  const { opens, fill, target: url, delete: doomed, close } = button?.dataset ?? {};
  if (opens) {
    const form = document.getElementById(opens).querySelector("form");
    if (url) form.dataset.post = url;
    form.reset();
    fillNames();
    for (const [name, value] of Object.entries(JSON.parse(fill))) form.elements[name].value = value ?? "";
    form.closest("dialog").showModal();
    form.querySelector("[required]")?.focus();
  }
  if (close !== undefined) button.closest("dialog").close();
  if (!doomed) return;
  const by = document.querySelector("dialog [name=by]") && localStorage.reviewer; // where the service knows no names
  const reply = await send("DELETE", by ? `${doomed}?${new URLSearchParams({ by })}` : doomed);
  if (reply) showSaved(reply);
});

addEventListener("change", ({ target }) => {
  if (target.name === "by") localStorage.reviewer = target.value.trim();
  if (target.matches("[data-filters] select")) target.form.requestSubmit();
});

// Keys and places

function step(by) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const stop = stops[stops.indexOf(document.activeElement.closest("[data-stop]")) + by];
  document.getElementById(`event-${stop?.dataset.stop}`)?.scrollIntoView();
  stop?.focus();
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("input, select, textarea")) {
    if (key === "Escape" || (key === "Enter" && target.closest("#label"))) target.blur();
    return;
  }
  if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
  // A key that acts on a finding takes the one in focus, and the first only if none is.
  const controls = [...document.querySelectorAll(`[data-key="${CSS.escape(key)}"]`)];
  const stop = target.closest("[data-stop]");
  const control = controls.find((each) => !stop || [null, stop].includes(each.closest("[data-stop]")));
  if (!control || event.repeat) return;
  event.preventDefault();
  if (document.body.dataset.role === "read" && !control.checkVisibility()) toast("You may only read. That takes the role of review.");
  else if (control.matches("input")) control.focus();
  else control.click();
});

if (sessionStorage.lapsed) toast(sessionStorage.lapsed, "warning");
sessionStorage.removeItem("lapsed");
fillNames();
addEventListener("DOMContentLoaded", () => restoreDrafts(login)); // by then the page's own script can send them
stayCurrent();
