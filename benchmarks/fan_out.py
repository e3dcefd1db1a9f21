"""How the cost of a fan-out grows with its items."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .race import report
from .scale import medians
from .tools import JOBS, SCRATCH, launcher, megabytes


def run(rounds: int) -> None:
    times, sizes = medians([(fan_out(100_000), fan_out(10_000)) for _ in range(rounds)])
    report("A fan-out to 100,000 commands", times[0], "A tenth of them", times[1], 12)
    report("Its JobManager's and TaskManagers' memory", sizes[0], "A tenth of them", sizes[1], 12, "MB")


def fan_out(items: int) -> tuple[float, float]:
    """Returns the job's time, and the sum of its servers' peaks."""
    peaks: dict[Path, float] = {}
    with ThreadPoolExecutor() as pool:
        job = pool.submit(launcher, JOBS / "fan-out.yaml", "--items", str(items))
        while not job.done():
            peaks.update(peaks_of_servers())
            time.sleep(0.2)
    seconds, stdout = job.result()
    if stdout.split() != [str(item) for item in range(1, items + 1)]:
        raise ValueError(f"the fan-out to {items} items has lost, repeated or moved one")
    return seconds, sum(peaks.values())


def peaks_of_servers() -> dict[Path, float]:
    peaks = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            words = (process / "cmdline").read_bytes()
            # A task that has not yet become its command looks like its TaskManager, but has no threads.
            is_server = b"manager\0" in words and len(list((process / "task").iterdir())) > 1
            if is_server and f"{SCRATCH}/".encode() in words:
                peaks[process] = megabytes((process / "status").read_text(), "VmHWM")
    return peaks
