// Keeps a served page up to date, by fetching it again and taking over what has changed.

import { element, holdStill, updateChildren } from "./dom.js";

const LIVE_PAUSE_MS = 1000;
/** The page of a job that has ended changes only if the job is run again. */
const ENDED_PAUSE_MS = 2500;
const MAX_PAUSE_MS = 20_000;
const TIMEOUT_MS = 90_000;
/** A page that is slow to make rests this many times as long, so that watching a job does not slow it. */
const REST_FACTOR = 4;

/** `onChange` redoes what scripts make of the page. @param {(isNewRun: boolean) => void} onChange */
export async function keepUpToDate(onChange) {
  const { dataset } = document.body;
  element("dismiss").addEventListener("click", () => element("rerun").toggleAttribute("hidden", true));
  let updatedAt = new Date();
  let rest = 0;
  while (dataset.run !== undefined) {
    const pause = dataset.version ? ENDED_PAUSE_MS : LIVE_PAUSE_MS;
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(pause, rest), MAX_PAUSE_MS)));
    if (document.hidden) continue;
    const started = performance.now();
    const answer = await fetchPage(dataset.version);
    if (answer.page) takeOver(answer.page, onChange);
    if (!answer.problem) updatedAt = new Date();
    showOffline(answer.problem, updatedAt);
    rest = REST_FACTOR * (performance.now() - started);
  }
}

/** Returns neither if the server still has this `version`. @param {string} [version] @returns {Promise<{page?: Document, problem?: string}>} */
async function fetchPage(version) {
  try {
    const headers = new Headers(version ? { "If-None-Match": version } : {});
    const response = await fetch(location.pathname, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.status === 304) return {};
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return { page };
    return { problem: page.getElementById("trouble")?.textContent ?? "this address is no longer valid" };
  } catch {
    return { problem: "launcher ui does not answer; start it again, and open the address that it prints" };
  }
}

/** @param {Document} fresh @param {(isNewRun: boolean) => void} onChange */
function takeOver(fresh, onChange) {
  const { dataset } = document.body;
  // A job that has not been submitted yet has an empty run.
  const isNewRun = dataset.run !== "" && dataset.run !== fresh.body.dataset.run;
  dataset.run = fresh.body.dataset.run;
  dataset.version = fresh.body.dataset.version ?? "";
  document.title = fresh.title;
  if (isNewRun) element("rerun").hidden = false;
  holdStill(() => {
    for (const part of fresh.querySelectorAll("[data-part]")) updateChildren(element(part.id), [...part.childNodes]);
    onChange(isNewRun);
  });
}

/** @param {string | undefined} problem @param {Date} updatedAt */
function showOffline(problem, updatedAt) {
  const notice = element("offline");
  const text = problem ? `Out of date since ${updatedAt.toLocaleTimeString()}: ${problem}.` : "";
  // A screen reader reads the notice aloud each time that it is set.
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = !problem;
}
