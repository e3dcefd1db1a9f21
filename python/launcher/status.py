"""The state of a job, as `launcher status -o json` gives it."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

JobState = Literal["CREATED", "RUNNING", "FINISHED", "FAILED", "CANCELED"]
StageState = Literal["WAITING", "RUNNING", "RESUBMITTING", "FINISHED", "FAILED", "CANCELED"]


@dataclass(frozen=True)
class TaskCounts:
    """`failed` counts attempts, even those that a retry made good, and `skipped` counts items."""

    total: int
    running: int
    finished: int
    failed: int
    skipped: int


@dataclass(frozen=True)
class StageStatus:
    name: str
    state: StageState
    tasks: TaskCounts


@dataclass(frozen=True)
class Failure:
    """One failed attempt at a task. `stderr` and `stdout` have the end of what it wrote."""

    stage: str
    task: int
    attempt: int
    input: str | None
    exit_code: int | None
    cause: str
    stderr: str
    stdout: str


@dataclass(frozen=True)
class JobStatus:
    """`reason` says why the job waits, has failed or was cancelled. `document` is the whole JSON."""

    id: str
    name: str
    target: str
    state: JobState
    reason: str | None
    submitted_at: datetime
    ended_at: datetime | None
    stages: list[StageStatus]
    failures: list[Failure]
    counters: dict[str, int]
    document: dict[str, Any]


def parse_status(document: dict[str, Any]) -> JobStatus:
    return JobStatus(
        id=document["id"],
        name=document["name"],
        target=document["target"],
        state=document["state"],
        reason=document["reason"],
        submitted_at=_parse_time(document["submittedAt"]),
        ended_at=_parse_time(document["endedAt"]) if document["endedAt"] else None,
        stages=[_parse_stage(stage) for stage in document["stages"]],
        failures=[parse_failure(failure) for failure in document["failures"]],
        counters=document.get("counters", {}),
        document=document,
    )


def parse_failure(document: dict[str, Any]) -> Failure:
    return Failure(
        stage=document["stage"],
        task=document["task"],
        attempt=document["attempt"],
        input=document["input"],
        exit_code=document["exitCode"],
        cause=document["cause"],
        stderr=document["stderr"],
        stdout=document.get("stdout", ""),
    )


def _parse_stage(document: dict[str, Any]) -> StageStatus:
    tasks = document["tasks"]
    counts = TaskCounts(tasks["total"], tasks["running"], tasks["finished"], tasks["failed"], tasks["skipped"])
    return StageStatus(document["name"], document["state"], counts)


def _parse_time(text: str) -> datetime:
    # Python 3.10 reads neither a `Z` nor nanoseconds.
    fraction = re.search(r"\.\d+", text)
    return datetime.fromisoformat(text[:19] + "+00:00") + timedelta(seconds=float(fraction[0]) if fraction else 0)
