"""What the actions of datasets and tables share: running their last stages, alone or in one job with others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from .errors import LauncherError
from .execution import execution
from .graph import Stage
from .options import JobOptions, with_defaults
from .outcome import Outcome

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


@dataclass
class _PendingJob:
    stages: list[Stage] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)


_pending: ContextVar[_PendingJob | None] = ContextVar("pending", default=None)


@contextmanager
def one_job(**options: Unpack[JobOptions]) -> Iterator[Outcome]:
    """Makes all writes within the block one job, which runs as the block ends. They then share their shuffles."""
    checked = with_defaults(options)
    _refuse_within_block("another `one_job`")
    pending = _PendingJob()
    token = _pending.set(pending)
    try:
        yield pending.outcome
    finally:
        _pending.reset(token)
    if pending.stages:
        with execution(checked) as job:
            outcome = job.run(pending.stages, collect=False)
        pending.outcome.job = outcome.job
        pending.outcome.skipped = outcome.skipped


def write(stage: Stage, options: Mapping[str, object]) -> Outcome:
    pending = _pending.get()
    if pending is None:
        with execution(with_defaults(options)) as job:
            return job.run([stage], collect=False)
    if options:
        raise TypeError(f"within `one_job` a write has no options of its own; move `{min(options)}` there")
    pending.stages.append(stage)
    return pending.outcome


def gather(
    stages: Sequence[Stage], options: Mapping[str, object], decode: Callable[[Iterable[bytes]], T], collect: bool = True
) -> tuple[T, Outcome]:
    """Runs a job, and decodes what its last stages print."""
    _refuse_within_block("an action with a result")
    with execution(with_defaults(options)) as job:
        outcome = job.run(stages, collect=collect)
        return decode(job.printed()), outcome


def _refuse_within_block(what: str) -> None:
    if _pending.get() is not None:
        raise LauncherError(f"{what} would run before the writes of `one_job`; move it out of that block")
