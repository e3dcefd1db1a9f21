"""Runs Python functions on a cluster of their own: on Kubernetes, on YARN or on this machine.

    scores = launcher.map(score, paths, target="k8s-per-job")
    launcher.read_lines("s3://logs/*.gz").flat_map(parse).reduce_by_key(add).write("s3://out/counts")

`map` is the front door. A `Dataset` has records, a `Table` has Arrow data, and `submit` runs a job file or a jar.
"""

from typing import TYPE_CHECKING

from .actions import one_job
from .datasets.dataset import Dataset
from .datasets.sources import parallelize, read_byte_lines, read_files, read_lines, read_rows
from .errors import JobError, LauncherError, PermanentError, PicklingError, RemoteTraceback
from .jobs import Job, list_jobs, run, submit
from .mapping import map, map_batches
from .options import configure
from .outcome import Outcome, Results, Skipped
from .status import Failure, JobStatus, StageStatus, TaskCounts
from .tasks import Counter, Task, counter, current_task, fail_permanently, per_worker

if TYPE_CHECKING:
    from .tables import Table as Table
    from .tables import read_csv as read_csv
    from .tables import read_parquet as read_parquet
else:

    def __getattr__(name: str) -> object:
        # pyarrow is optional, and takes longer to import than a small job runs.
        if name not in ("Table", "read_csv", "read_parquet"):
            raise AttributeError(f"module 'launcher' has no attribute {name!r}")
        from . import tables

        return getattr(tables, name)


__all__ = [
    "Counter",
    "Dataset",
    "Failure",
    "Job",
    "JobError",
    "JobStatus",
    "LauncherError",
    "Outcome",
    "PermanentError",
    "PicklingError",
    "RemoteTraceback",
    "Results",
    "Skipped",
    "StageStatus",
    "Task",
    "TaskCounts",
    "configure",
    "counter",
    "current_task",
    "fail_permanently",
    "list_jobs",
    "map",
    "map_batches",
    "one_job",
    "parallelize",
    "per_worker",
    "read_byte_lines",
    "read_files",
    "read_lines",
    "read_rows",
    "run",
    "submit",
]
