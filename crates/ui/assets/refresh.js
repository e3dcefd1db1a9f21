// Keeps a live page up to date, by fetching it again and taking over the parts that have changed.

const PAUSE_MS = 1000;
const TIMEOUT_MS = 90_000;
/** A page that is slow to make rests this many times as long, so that watching a job does not slow it. */
const REST_FACTOR = 4;

const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));

/** Each part as it was served, before the reader folded or unfolded anything in it. */
const served = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.innerHTML]));

/** What the reader has folded or unfolded. @type {Map<string, boolean>} */
const unfolded = new Map();

document.addEventListener("click", ({ target }) => {
  const details = target instanceof Element && target.closest("summary")?.parentElement;
  if (details instanceof HTMLDetailsElement) unfolded.set(details.id, !details.open);
});

/** @param {Document} fresh */
function replaceChangedParts(fresh) {
  for (const part of fresh.querySelectorAll("[data-part]")) {
    const html = part.innerHTML;
    if (served.get(part.id) === html) continue;
    served.set(part.id, html);
    for (const details of part.querySelectorAll("details")) details.open = unfolded.get(details.id) ?? details.open;
    document.getElementById(part.id)?.replaceChildren(...part.childNodes);
  }
  document.title = fresh.title;
  document.body.toggleAttribute("data-live", fresh.body.hasAttribute("data-live"));
  document.dispatchEvent(new Event("refreshed"));
}

/** @returns {Promise<string>} What went wrong, if anything. */
async function refresh() {
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok) return fresh.getElementById("trouble")?.textContent ?? "this address is no longer valid";
    replaceChangedParts(fresh);
    return "";
  } catch {
    return "launcher ui does not answer";
  }
}

let pause = PAUSE_MS;
while (document.body.hasAttribute("data-live")) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  if (document.hidden) continue;
  const started = performance.now();
  const problem = await refresh();
  offline.textContent = `Out of date: ${problem}`;
  offline.hidden = !problem;
  pause = Math.min(Math.max(PAUSE_MS, REST_FACTOR * (performance.now() - started)), 20 * PAUSE_MS);
}
