// The server draws every page. This keeps one current, sends its forms to the JSON API, and gives it keys.

const main = document.querySelector("main");
const pulse = document.getElementById("pulse");
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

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

async function refresh() {
  const response = await fetch(main.dataset.source ?? location.href, { signal: AbortSignal.timeout(60_000) });
  if (response.redirected || response.status === 401) return location.reload(); // the login has lapsed
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  update(main, fresh.querySelector("main"));
}

/** A page on a wall must never pass old figures off as live. */
async function stayCurrent() {
  let updated = new Date();
  let took = 0;
  while ("live" in main.dataset) {
    const stale = document.body.classList.contains("stale");
    pulse.textContent = stale ? `Not updated since ${updated.toISOString().slice(11, 19)} UTC` : "Live";
    await sleep(Math.min(Math.max(2000, 5 * took), 30_000)); // a slow store is asked less often
    if (document.hidden) continue;
    const began = performance.now();
    const failed = await refresh().then(() => false, () => true);
    took = performance.now() - began;
    document.body.classList.toggle("stale", failed);
    if (!failed) updated = new Date();
  }
  pulse.textContent = "";
}

// Writing

let toastTimer;

function toast(text, tone = "") {
  const box = Object.assign(document.getElementById("toast"), { textContent: text, className: tone, hidden: false });
  (document.querySelector("dialog[open]") ?? document.body).append(box);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), tone ? 8000 : 2500);
}

let sending = false;

/** True if the service took it. */
async function send(method, url, body) {
  if (sending) return false;
  sending = true;
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error((await response.json()).detail);
    return true;
  } catch (error) {
    toast(`Not saved: ${error.message}`, "bad");
    return false;
  } finally {
    sending = false;
  }
}

/** A run is judged again a moment after a review is taken, so look until the page has changed. */
async function showSaved() {
  toast("Saved");
  // Other parts change by themselves, or a moment ahead of the verdict.
  const shown = () => [...main.querySelectorAll("#findings, #labels, #silences, #firing")].map((e) => e.textContent).join();
  const before = shown();
  for (let tries = 1; tries <= 30 && shown() === before; tries++) {
    await sleep(200 * tries);
    await refresh().catch(() => {});
  }
}

function fillNames() {
  for (const field of document.querySelectorAll("[name=by]")) field.value = localStorage.reviewer ?? "";
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (!("post" in form.dataset)) return;
  event.preventDefault();
  let body = Object.fromEntries([...new FormData(form, event.submitter)].filter(([, value]) => value.trim()));
  if (body.value) body.value = JSON.parse(body.value);
  if (form.elements.by) localStorage.reviewer = body.by ?? "";
  if (form.dataset.next) body = { labels: { [body.name]: body.value }, by: body.by, note: body.note };
  if (!(await send("POST", form.dataset.post, body))) return;
  if (form.dataset.next) {
    sending = true; // a second key press must not answer for this run again
    return location.replace(form.dataset.next);
  }
  form.closest("dialog")?.close();
  if (form.elements.note) form.elements.note.value = "";
  fillNames();
  showSaved();
});

addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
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
  if (doomed && (await send("DELETE", doomed))) showSaved();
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
  if (target.matches("input, select")) {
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
  if (control.matches("input")) control.focus();
  else control.click();
});

/** The server never sees a link's #event-N, so if that event is folded away, ask for it. */
function unfold() {
  const wanted = /^#event-(\d+)$/.exec(location.hash)?.[1];
  const count = Number(document.querySelector("[data-events]")?.dataset.events);
  if (!(Number(wanted) < count) || document.getElementById(`event-${Number(wanted)}`)) return;
  const url = new URL(main.dataset.source + location.hash, location.href);
  url.searchParams.set("at", wanted);
  location.replace(url);
}

addEventListener("hashchange", unfold);
unfold();
fillNames();
stayCurrent();
