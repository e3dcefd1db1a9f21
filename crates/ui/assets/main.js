// Starts the scripts that a page needs.

import { element } from "./dom.js";
import { readJob } from "./job.js";
import { filterJobs } from "./job-list.js";
import { keepUpToDate } from "./refresh.js";
import { TaskDialog } from "./task-dialog.js";
import { TaskTable } from "./task-table.js";
import { Timeline } from "./timeline.js";
import { TimelineInput } from "./timeline-input.js";

/** @param {HTMLCanvasElement} canvas */
function startJobPage(canvas) {
  const job = readJob();
  const timeline = new Timeline(canvas, job);
  const table = new TaskTable(job);
  const dialog = new TaskDialog(job);
  new TimelineInput(timeline, ({ stage, task, number }) => dialog.open(stage, task, number));
  scrollGraph();
  keepUpToDate((isNewRun) => {
    const fresh = readJob();
    for (const view of [timeline, table, dialog]) view.update(fresh);
    if (isNewRun) {
      dialog.dialog.close();
      timeline.highlightedStage = null;
      timeline.show(null);
      table.reset();
    }
  });
}

/** A graph that is larger than its box opens at the stage that failed, or else at one that runs. */
function scrollGraph() {
  const box = element("graph");
  const stage = box.querySelector('[data-state="FAILED"]') ?? box.querySelector('[data-state="RUNNING"]');
  if (!stage) return;
  const outer = box.getBoundingClientRect();
  const inner = stage.getBoundingClientRect();
  box.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
}

function startListPage() {
  for (const id of ["name-filter", "state-filter"]) element(id).addEventListener("input", filterJobs);
  // Coming back from a job, the browser fills the filters in again.
  addEventListener("pageshow", filterJobs);
  filterJobs();
  keepUpToDate(filterJobs);
}

const canvas = document.querySelector("canvas");
if (canvas) startJobPage(canvas);
if (document.getElementById("jobs")) startListPage();
