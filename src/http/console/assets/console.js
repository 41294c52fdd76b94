// Keeps the regions of a page up to date, and stops a form from being sent twice. Every page also works without this.
"use strict";

const regionsOf = (page) => [...page.querySelectorAll("[data-region]")];
// What the daemon last sent for each region. An unchanged region is left alone, with whatever the user has typed in it.
const lastSent = new Map(regionsOf(document).map((region) => [region.id, region.outerHTML]));
const controlsOf = (region) => [...region.querySelectorAll("a, button, input, summary")];

function replace(region, fresh) {
  const focused = controlsOf(region).find((control) => control === document.activeElement);
  lastSent.set(region.id, fresh.outerHTML);
  region.replaceWith(fresh);
  const isSame = (control) => control.tagName === focused?.tagName && control.textContent === focused.textContent;
  controlsOf(fresh).find(isSame)?.focus({ preventScroll: true });
}

async function update() {
  // A page can name a cheaper one that has the same regions.
  const response = await fetch(document.querySelector("[data-source]")?.dataset.source ?? location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const region of regionsOf(document)) {
    const fresh = page.getElementById(region.id);
    if (!fresh) delete region.dataset.period;
    else if (fresh.outerHTML !== lastSent.get(region.id)) replace(region, fresh);
  }
}

async function keepUpdating() {
  let took = 0;
  for (let live; (live = document.querySelector("[data-period]")); ) {
    // A page that is slow to make is fetched less often.
    await new Promise((resume) => setTimeout(resume, Math.max(1000 * live.dataset.period, 2 * took)));
    if (document.hidden) continue;
    const started = performance.now();
    document.getElementById("offline").hidden = await update().then(() => true, () => false);
    took = performance.now() - started;
  }
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy) event.preventDefault();
  else if (form.method === "post") form.ariaBusy = "true";
});
// The Back button can bring a page back as it was left.
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));

keepUpdating();
