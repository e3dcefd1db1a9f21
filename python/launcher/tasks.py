"""What a user's function can use while it runs as a task."""

import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

from .errors import LauncherError, PermanentError

T = TypeVar("T")


@dataclass(frozen=True)
class Task:
    """One attempt at one of the `count` partitions of a stage. `input_file` is set if it reads just one file."""

    stage: str
    index: int
    count: int
    attempt: int
    input_file: str | None
    output_folder: Path | None


# The worker sets these.
is_worker = False
running: Task | None = None

# On the client this has each counter's sum over all jobs, and on a worker what the running task has added.
counts: dict[str, int] = {}
_counting = threading.Lock()

# Each instance is kept with its class, by the class's `id`.
_instances: dict[int, tuple[object, Any]] = {}


def current_task() -> Task | None:
    """Returns `None` outside of a task."""
    return running


def fail_permanently(message: str) -> NoReturn:
    """Fails the running task with no retry."""
    raise PermanentError(message)


@dataclass(frozen=True)
class Counter:
    """A sum that tasks add to. Each task counts once, whatever its retries."""

    name: str

    def add(self, amount: int = 1) -> None:
        if self.name not in counts:
            raise LauncherError(f"the client has no counter {self.name!r}; call `counter` there before the job")
        with _counting:
            counts[self.name] += operator.index(amount)

    @property
    def value(self) -> int:
        """On the client, this is the sum over all jobs that have finished."""
        return counts[self.name]


def counter(name: str) -> Counter:
    if not is_worker:
        counts.setdefault(name, 0)
    return Counter(name)


class PerWorker(Generic[T]):
    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: list[T] = []
        self._lock = threading.Lock()

    def __call__(self) -> T:
        with self._lock:
            if not self._made:
                self._made.append(self._make())
        return self._made[0]

    def __reduce__(self) -> tuple[object, ...]:
        # What the client has made stays there.
        return PerWorker, (self._make,)


def per_worker(make: Callable[[], T]) -> Callable[[], T]:
    """Returns a function that calls `make` once in each process. It suits what cannot be sent, as a connection."""
    return PerWorker(make)


def built(function: Callable[..., Any]) -> Callable[..., Any]:
    """A class whose instances can be called stands for one of them, which this worker builds once."""
    maker = function.func if isinstance(function, partial) else function
    if not isinstance(maker, type) or not any("__call__" in vars(base) for base in maker.__mro__):
        return function
    if id(function) not in _instances:
        _instances[id(function)] = (function, function())
    instance: Callable[..., Any] = _instances[id(function)][1]
    return instance
