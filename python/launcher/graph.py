"""The stages of a job, and their description for the launcher."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .worker.attempt import Attempt

# `hash` and `range` deliver lines sorted by key, and then by the rest. With `items`, each line is an item.
Exchange = Literal["hash", "range", "rebalance", "items", "files", "broadcast"]

_PACKAGE = os.path.dirname(__file__) + os.sep


@dataclass(frozen=True)
class Work:
    """What a worker does for each task of a stage."""

    run: Callable[[Attempt], None]
    # These are the user's functions. A worker builds those that are classes before its first task.
    functions: tuple[Callable[..., Any], ...] = ()
    no_retry: tuple[type[Exception], ...] = ()


@dataclass(frozen=True, eq=False)
class Stage:
    # Each of these names a call and its place in the user's source.
    steps: tuple[str, ...] = ()
    # These are the keys of a job file's stage, such as `read` and `retries`, and `name` and `batch`.
    keys: Mapping[str, Any] = field(default_factory=dict)
    parents: tuple[tuple[Stage, Exchange], ...] = ()
    # A stage without parents or `read` gets these from the client.
    records: Sequence[Any] | None = None
    # A stage without work passes its records on, as the items of its child.
    work: Work | None = None
    # Unless it is told otherwise, the stage has so many tasks for each slot. With 0, its input decides.
    tasks_per_slot: int = 0
    # Whether the launcher may choose the number of tasks. It chooses no fewer than `tasks_per_slot` gives.
    sizes_itself: bool = False


def step(operator: str) -> str:
    """Names a call of the user's, as in "map at job.py:12"."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{operator} at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def check_function(operator: str, function: object, *, may_yield: bool = True) -> None:
    """Refuses what a call would not run."""
    if not callable(function):
        raise TypeError(f"`{operator}` takes a function, but got a {type(function).__name__}")
    while isinstance(function, partial):
        function = function.func
    for body in (function, function.__call__):  # type: ignore[operator]
        if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body):
            raise TypeError(f"`{operator}` takes no `async` function; call it from a plain one with `asyncio.run`")
        if inspect.isgeneratorfunction(body) and not may_yield:
            raise TypeError(f"`{operator}` takes no function with `yield`, since its body would not run; use `return`")


def to_name(text: str) -> str:
    """Makes a text fit to be the name of a job or a stage."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-_")[:40] or "map"


def _size(stage: Stage, slots: int, parallelism: int | None) -> dict[str, Any]:
    """The keys that say how many tasks a stage has, if the user has not."""
    if "parallelism" in stage.keys:
        return {}
    usual = stage.tasks_per_slot * slots
    if usual and parallelism:
        return {"parallelism": parallelism}
    if stage.sizes_itself and "tolerate" not in stage.keys:
        # A few records can stand for much work, which their bytes do not show.
        return {"parallelism": "auto", "min-parallelism": max(usual, 1)}
    return {"parallelism": usual} if usual else {}


class Graph:
    """All the stages that an action needs, each under a name of its own. Parents come before their children."""

    def __init__(self, last_stages: Sequence[Stage]) -> None:
        self.names: dict[Stage, str] = {}
        for stage in last_stages:
            self._add(stage)

    def _add(self, stage: Stage) -> None:
        if stage in self.names:
            return
        for parent, _ in stage.parents:
            self._add(parent)
        position = len(self.names)
        name = stage.keys.get("name") or f"{stage.steps[0].split()[0]}-{position}"
        while name in self.names.values():
            name += f"-{position}"
        self.names[stage] = name

    def parents_of(self, stage: Stage) -> list[str]:
        return [self.names[parent] for parent, _ in stage.parents]

    def describe(self, slots: int, parallelism: int | None, image: str | None) -> dict[str, dict[str, Any]]:
        """Returns the job's `stages`. The `id` of a stage's records is its position."""
        described = {}
        for position, (stage, name) in enumerate(self.names.items()):
            keys = {key: value for key, value in stage.keys.items() if key not in ("name", "batch")}
            if stage.work:
                keys["steps"] = stage.steps
            if stage.records is not None:
                keys["records"] = position
            keys.update(_size(stage, slots, parallelism))
            if image:
                keys.setdefault("image", image)
            for parent, exchange in stage.parents:
                if exchange == "items":
                    keys["each"] = {"from": self.names[parent], "batch": stage.keys["batch"]}
                else:
                    keys.setdefault("from", {})[self.names[parent]] = exchange
                    keys["sorted"] = exchange in ("hash", "range")
            described[name] = keys
        return described
