// Keeps a live page fresh: fetches it again, and changes only the nodes that differ, so that focus, selection
// and unfolded details stay.
"use strict";

const PAUSE_MS = 2000;
const PATIENCE_MS = 30000;

function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time[datetime]")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE || shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((child, index) => (index < before.length ? patch(before[index], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return page.getElementById("error")?.textContent ?? "Reload the page.";
  showLocalTimes(page);
  for (const id of ["top", "page"]) patch(document.getElementById(id), page.getElementById(id));
  document.title = page.title;
  document.body.toggleAttribute("data-live", page.body.hasAttribute("data-live"));
  return null;
}

async function follow() {
  const stale = document.getElementById("stale");
  let freshAt = new Date();
  while (document.body.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (document.hidden) continue;
    const fault = await refresh().catch(() => "The monitor does not answer.");
    if (fault) stale.textContent = `Not updated since ${freshAt.toLocaleTimeString()}. ${fault}`;
    else freshAt = new Date();
    stale.hidden = !fault;
  }
}

showLocalTimes(document);
follow();
