// Filters the list of jobs by name and state.

import { chosen, setText } from "./dom.js";
import { number } from "./format.js";

export function filterJobs() {
  const words = chosen("name-filter").toLowerCase().split(/\s+/);
  const state = chosen("state-filter");
  const rows = [...document.querySelectorAll("#jobs tbody tr")];
  let shown = 0;
  for (const row of rows) {
    const name = row.getAttribute("data-name")?.toLowerCase() ?? "";
    const matches = words.every((word) => name.includes(word)) && ["", row.getAttribute("data-state")].includes(state);
    row.toggleAttribute("hidden", !matches);
    if (matches) shown++;
  }
  setText("job-count", `${number(shown)} of ${number(rows.length)} shown`);
}
