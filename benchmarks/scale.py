"""The scheduler alone, and a real JobManager with many TaskManagers."""

import fcntl
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .race import report
from .tools import JOBS, SCRATCH, build, call, launcher, megabytes, sorted_lines, wait_until

WANTED_TASKS_PER_SECOND = 500_000
FLEET_TASKS = 100_000
IDLE_SECONDS = 6


def run(rounds: int) -> None:
    # These runs are brief, so more of them are cheap.
    seconds = growth("1,000,000 tasks", [1_000_000], 3 * rounds)
    work = "Scheduler alone, 1,000,000 tasks"
    report(work, seconds, f"{WANTED_TASKS_PER_SECOND:,} a second", 1_000_000 / WANTED_TASKS_PER_SECOND, 1)
    growth("10,000 by 10,000 exchange", [10_000, 10_000], 9 * rounds)
    fleets(min(rounds, 3))
    simulated_fleets(min(rounds, 3))
    wide_jobs(min(rounds, 3))


def growth(work: str, stages: list[int], rounds: int) -> float:
    """Compares the scheduler with itself at a tenth of the tasks, and returns its time for all of them."""

    def simulate(divisor: int) -> tuple[float, float]:
        tasks = [count // divisor for count in stages]
        seconds, size, finished = call(build() / "examples/scheduler", *map(str, tasks)).split()
        if int(finished) != sum(tasks):
            raise ValueError(f"the scheduler has finished {finished} of {sum(tasks)} tasks")
        return float(seconds), float(size)

    times, sizes = medians([(simulate(1), simulate(10)) for _ in range(rounds)])
    report(f"Scheduler alone, {work}", times[0] * 1e3, "A tenth of them", times[1] * 1e3, 12, "ms")
    report("Its memory", sizes[0] / 1e6, "A tenth of them", sizes[1] / 1e6, 12, "MB")
    return times[0]


def medians(rounds: Sequence[tuple[Sequence[float], Sequence[float]]]) -> list[tuple[float, float]]:
    """A round has the measures of a large run and of a small one. Returns both medians of each measure."""
    measures = range(len(rounds[0][0]))
    return [(median(run[it] for run, _ in rounds), median(run[it] for _, run in rounds)) for it in measures]


@dataclass
class JobManager:
    """The last that was seen of the process."""

    folder: Path
    processor_seconds: float = 0
    peak_megabytes: float = 0

    def look(self) -> None:
        with suppress(OSError, IndexError):
            user, system = (self.folder / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
            self.processor_seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
            self.peak_megabytes = megabytes((self.folder / "status").read_text(), "VmHWM")


def find_job_manager() -> JobManager:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"local-jobmanager\0{SCRATCH}/".encode() in (process / "cmdline").read_bytes():
                return JobManager(process)
    raise ProcessLookupError("the job has no JobManager")


def fleet(size: int) -> list[float]:
    numbers, gate = SCRATCH / "numbers", Path(tempfile.mkdtemp(dir=SCRATCH))
    numbers.write_text("".join(f"{number:06}\n" for number in range(FLEET_TASKS)))
    lock = os.open(gate, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with ThreadPoolExecutor() as pool:
        began = time.perf_counter()
        flags = [f"-Dtaskmanager.count={size}", f"-p{size}"]
        job = pool.submit(launcher, *flags, JOBS / "fleet.yaml", "--gate", gate, "--numbers", numbers)
        try:
            wait_until("the TaskManagers", lambda: job.done() and job.result() or len(os.listdir(gate)) == size, 0.02)
            start, job_manager = time.perf_counter() - began, find_job_manager()
            job_manager.look()
            before_idling = job_manager.processor_seconds
            time.sleep(IDLE_SECONDS)
            job_manager.look()
            before_work, began = job_manager.processor_seconds, time.perf_counter()
        finally:
            os.close(lock)
        while not job.done():
            job_manager.look()
            time.sleep(0.02)
    if sorted_lines(job.result()[1]) != sorted_lines(numbers.read_text()):
        raise ValueError(f"the job on {size} TaskManagers has lost or repeated a record")
    idling = (before_work - before_idling) / IDLE_SECONDS * 100
    per_task = (job_manager.processor_seconds - before_work) / FLEET_TASKS * 1e6
    # The kernel counts in ticks, and a ratio needs more than none.
    return [start, time.perf_counter() - began, per_task, max(idling, 0.1), job_manager.peak_megabytes]


def fleets(rounds: int) -> None:
    runs = [(fleet(500), fleet(50)) for _ in range(rounds)]
    rows = [
        ("Starting 500 TaskManagers", "s"),
        ("100,000 tasks on them, and the job's end", "s"),
        ("The JobManager's processor time per task", "µs"),
        ("Its share of a core while tasks wait", "%"),
        ("Its peak memory", "MB"),
    ]
    for (work, unit), (large, small) in zip(rows, medians(runs), strict=True):
        report(work, large, "50 TaskManagers", small, 12 if work.startswith("Starting") else None, unit)


def simulated_fleets(rounds: int) -> None:
    def simulate(size: int) -> list[float]:
        start, of_job_manager, idling, work = map(float, call(build() / "examples/fleet", str(size)).split())
        return [start, of_job_manager, idling * 100, work]

    rows = [
        ("Starting 5,000 TaskManagers in one process", "s"),
        ("The JobManager's processor time for that", "s"),
        ("Its share of a core while tasks wait", "%"),
        ("Its processor time for 20 tasks on each, and the job's end", "s"),
    ]
    runs = [(simulate(5_000), simulate(500)) for _ in range(rounds)]
    for (work, unit), (large, small) in zip(rows, medians(runs), strict=True):
        report(work, large, "500 TaskManagers", small, 12, unit)


def wide_jobs(rounds: int) -> None:
    """Jobs that could cost time for each pair of tasks, beside themselves with a tenth of the tasks."""

    def run_with(job: str, tasks: int) -> list[float]:
        seconds, stdout = launcher(JOBS / job, "--tasks", str(tasks))
        if stdout != f"all\t{tasks}\n":
            raise ValueError(f"{job} has counted {stdout!r} with {tasks} tasks")
        return [seconds]

    for work, job, tasks in [
        ("5,000 commands with `combine` to the terminal", "combine.yaml", 5_000),
        ("1,000 by 1,000 commands that pass one file each", "files.yaml", 1_000),
    ]:
        [(large, small)] = medians([(run_with(job, tasks), run_with(job, tasks // 10)) for _ in range(rounds)])
        report(work, large, "A tenth of them", small, 12)
