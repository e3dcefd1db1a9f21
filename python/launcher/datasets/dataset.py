"""A dataset's methods. Each records a step on the client, which workers carry out later."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from .. import actions
from ..connection import has_parent
from ..graph import Exchange, Stage, Work, check_function, step
from ..options import JobOptions, StrPath
from ..outcome import Outcome, Results
from ..pickling.records import decode, split_lines, whole_lines
from ..staged import Keys, Staged
from . import shuffles, steps
from .keys import BadKeyError
from .steps import Function, Sink, Source, Step

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")

_COMBINING = ("reduce_by_key", "count_by_value", "distinct")


@dataclass(frozen=True)
class Branch:
    """A stage to which steps can still be added."""

    stage: Stage
    source: Source
    steps: tuple[Step, ...] = ()
    functions: tuple[Function, ...] = ()
    # Whether a step takes all of a task's records at once.
    sees_partitions: bool = False

    def close(self, operator: str, sink: Sink, functions: tuple[Function, ...]) -> Stage:
        keys = dict(self.stage.keys)
        if keys.get("read", {}).get("raw"):
            # A task could not tell several whole files apart.
            keys.pop("parallelism", None)
        work = Work(partial(steps.run, self.source, self.steps, sink), self.functions + functions, (BadKeyError,))
        # Each task combines on its own, so larger splits leave less to shuffle.
        gains_from_large_splits = operator in _COMBINING and "read" in keys and not keys["read"].get("raw")
        sizes_itself = (self.stage.sizes_itself or gains_from_large_splits) and not self.sees_partitions
        return replace(
            self.stage, steps=(*self.stage.steps, step(operator)), keys=keys, work=work, sizes_itself=sizes_itself
        )


class Dataset(Staged, Generic[T]):
    """A recipe for records, spread over partitions. Nothing runs before an action, such as `collect` or `write`.

    It can be used any number of times. The uses within one job share its shuffles, and repeat the steps since the last.
    Wherever a method takes a function, a class whose instances can be called is built once for each worker.
    """

    def __init__(self, branches: Sequence[Branch]) -> None:
        # A dataset has one branch, or several after a union.
        self._branches = tuple(branches)
        # These stages partition it as one side of a join. All its joins share them.
        self._join_sides: dict[bytes, list[Stage]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a task cannot use a Dataset; `collect` it first, or `join` it")

    def map(self, function: Callable[[T], U]) -> Dataset[U]:
        """Turns each record into another."""
        return self._add_step("map", steps.map_each, function)

    def filter(self, function: Callable[[T], object]) -> Dataset[T]:
        """Keeps the records for which `function` holds."""
        return self._add_step("filter", steps.keep_if, function)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> Dataset[U]:
        """Turns each record into any number of others."""
        return self._add_step("flat_map", steps.flat_map, function)

    def map_partitions(self, function: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]:
        """Calls `function` once for each task, with all its records."""
        return self._by_partition()._add_step("map_partitions", steps.map_partition, function)

    def key_by(self, function: Callable[[T], K]) -> Dataset[tuple[K, T]]:
        """Pairs each record with its key."""
        return self._add_step("key_by", steps.key_by, function)

    def map_values(self: Dataset[tuple[K, V]], function: Callable[[V], W]) -> Dataset[tuple[K, W]]:
        """Turns each value into another, and keeps its key."""
        return self._add_step("map_values", steps.map_values, function)

    def union(self, other: Dataset[U]) -> Dataset[T | U]:
        """The partitions of both, with nothing moved and nothing dropped."""
        return Dataset(self._branches + other._branches)

    def format(self, format: Literal["lines", "csv"]) -> Dataset[T]:
        """Says what the records of `read_lines` or `read_rows` are, where the file's name or header does not tell."""
        if any(branch.source is not steps.read_text for branch in self._branches):
            raise ValueError("`format` applies only to `read_lines` and `read_rows`; remove it")
        return self._with_reading("format", format)

    def reduce_by_key(self: Dataset[tuple[K, V]], function: Callable[[V, V], V]) -> Dataset[tuple[K, V]]:
        """One value for each key. `function` is applied before the shuffle too, and to the values in any order."""
        parents = self._close("reduce_by_key", partial(shuffles.write_combined, function), function)
        return _shuffled("reduce_by_key", parents, "hash", partial(shuffles.read_reduced, function), function)

    def count_by_value(self) -> Dataset[tuple[T, int]]:
        """Each record once, with how often it occurs. Records must be fit to be keys."""
        parents = self._close("count_by_value", shuffles.write_counts)
        return _shuffled("count_by_value", parents, "hash", partial(shuffles.read_reduced, add))

    def group_by_key(self: Dataset[tuple[K, V]]) -> Dataset[tuple[K, list[V]]]:
        """All values of each key, in no particular order."""
        parents = self._close("group_by_key", partial(shuffles.write_pairs, shuffles.LEFT))
        return _shuffled("group_by_key", parents, "hash", shuffles.read_groups)

    def join(self: Dataset[tuple[K, V]], other: Dataset[tuple[K, W]]) -> Dataset[tuple[K, tuple[V, W]]]:
        """Each pair of values with the same key. Give the side with fewer values for a key as `other`."""
        return self._join("join", other, keeps_unmatched=False)

    def left_join(self: Dataset[tuple[K, V]], other: Dataset[tuple[K, W]]) -> Dataset[tuple[K, tuple[V, W | None]]]:
        """Like `join`, but a record that has no match in `other` is paired with `None`."""
        return self._join("left_join", other, keeps_unmatched=True)

    def distinct(self) -> Dataset[T]:
        """Each record once. Records must be fit to be keys."""
        return _shuffled("distinct", self._close("distinct", shuffles.write_distinct), "hash", shuffles.read_distinct)

    def sort_by_key(self, function: Callable[[T], object], *, reverse: bool = False) -> Dataset[T]:
        """Orders the records by `function`, within each partition and from each to the next. Ties are in any order."""
        parents = self._close("sort_by_key", partial(shuffles.write_sorted, function, reverse), function)
        return _shuffled("sort_by_key", parents, "range", steps.read_values)

    def repartition(self, tasks: int) -> Dataset[T]:
        """Deals the records out evenly over so many tasks."""
        return self._rebalanced("repartition").parallelism(tasks)

    def fan_out(self, batch: int = 1) -> Dataset[T]:
        """Begins a stage that has a task for each `batch` of the records, however many there turn out to be.

        Each record is an item: errors name it, and `tolerate` can leave it out.
        """
        [parent] = self._in_one_stage("fan_out")._close("fan_out", steps.write_items)
        stage = Stage(steps=(step("fan_out"),), keys={"batch": batch}, parents=((parent, "items"),))
        return Dataset([Branch(stage, steps.read_items)])

    def collect(self, **options: Unpack[JobOptions]) -> Results[T]:
        """Runs a job, and brings all records to the client's memory, in the order of their partitions."""

        def decode_all(printed: Iterable[bytes]) -> list[T]:
            return [record for line in split_lines(printed) for record in decode(line)]

        return Results(*actions.gather(self._close("collect", steps.write_lists), options, decode_all))

    def count(self, **options: Unpack[JobOptions]) -> int:
        """Runs a job, and counts the records."""
        stages = self._close("count", steps.write_count)
        return actions.gather(stages, options, lambda printed: sum(int(line) for line in split_lines(printed)))[0]

    def print(self, **options: Unpack[JobOptions]) -> Outcome:
        """Runs a job that prints a line for each record. A detached one keeps them for `launcher logs`."""

        def show(printed: Iterable[bytes]) -> None:
            for block in whole_lines(printed):
                sys.stdout.write(block.decode(errors="replace") + "\n")

        # `launcher run` prints a job's result itself, so what the script has printed must come first.
        sys.stdout.flush()
        return actions.gather(self._close("print", steps.write_text), options, show, collect=not has_parent())[1]

    def write(
        self, folder: StrPath, *, compression: Literal["gzip", "zstd"] | None = None, **options: Unpack[JobOptions]
    ) -> Outcome:
        """Runs a job that writes a line for each record, in a file for each partition. Tabs part a tuple's fields."""
        return self._write("write", folder, {"compression": compression}, steps.write_text, (), options)

    def write_files(
        self, folder: StrPath, function: Callable[[Iterator[T], Path], object], **options: Unpack[JobOptions]
    ) -> Outcome:
        """Like `write`, but the output gets only the files that `function` makes, such as images.

        It is called once for each task, with the records and an empty folder. Tasks must choose different names, as by
        `current_task().index`.
        """
        sink = partial(steps.write_files, function)
        return self._write("write_files", folder, {"only": "files"}, sink, (function,), options)

    def write_partitions(
        self, table: StrPath, function: Callable[[Iterator[T], Path], object], **options: Unpack[JobOptions]
    ) -> Outcome:
        """Like `write_files`, but the files are in folders such as `day=2026-01-31`, and only those are replaced."""
        sink = partial(steps.write_files, function)
        return self._write("write_partitions", table, {"replace": "partitions"}, sink, (function,), options)

    def _with_keys(self, change: Callable[[Keys], Keys]) -> Dataset[T]:
        def changed(branch: Branch) -> Branch:
            return replace(branch, stage=replace(branch.stage, keys=change(branch.stage.keys)))

        return Dataset([changed(branch) for branch in self._branches])

    def _add_step(self, operator: str, apply: Callable[..., steps.Records], function: Function) -> Dataset[Any]:
        check_function(operator, function, may_yield=apply is not steps.keep_if)

        def extended(branch: Branch) -> Branch:
            stage = replace(branch.stage, steps=(*branch.stage.steps, step(operator)))
            narrow_steps: tuple[Step, ...] = (*branch.steps, partial(apply, function))
            return replace(branch, stage=stage, steps=narrow_steps, functions=(*branch.functions, function))

        return Dataset([extended(branch) for branch in self._branches])

    def _close(self, operator: str, sink: Sink, *functions: Function) -> list[Stage]:
        for function in functions:
            check_function(operator, function, may_yield=False)
        return [branch.close(operator, sink, functions) for branch in self._branches]

    def _by_partition(self) -> Dataset[T]:
        """For a step whose result may depend on which records share a task."""
        return Dataset([replace(branch, sees_partitions=True) for branch in self._branches])

    def _rebalanced(self, operator: str) -> Dataset[T]:
        return _shuffled(operator, self._close(operator, steps.write_values), "rebalance", steps.read_values)

    def _in_one_stage(self, operator: str) -> Dataset[T]:
        """Only one stage can write to a folder, or give another its items."""
        return self if len(self._branches) == 1 else self._rebalanced(operator)

    def _join(self, operator: str, other: Dataset[Any], keeps_unmatched: bool) -> Dataset[Any]:
        parents = self._join_side(operator, shuffles.LEFT) + other._join_side(operator, shuffles.RIGHT)
        return _shuffled(operator, parents, "hash", partial(shuffles.read_joined, keeps_unmatched))

    def _join_side(self, operator: str, side: bytes) -> list[Stage]:
        if side not in self._join_sides:
            self._join_sides[side] = self._close(operator, partial(shuffles.write_pairs, side))
        return self._join_sides[side]

    def _write(
        self, operator: str, folder: StrPath, how: Keys, sink: Sink, functions: Sequence[Function], options: Keys
    ) -> Outcome:
        writing = self._in_one_stage(operator)._with_key("write", {"path": os.fspath(folder), **how})
        if functions:
            writing = writing._by_partition()
        [stage] = writing._close(operator, sink, *functions)
        return actions.write(stage, options)


def _shuffled(
    operator: str, parents: Sequence[Stage], exchange: Exchange, source: Source, *functions: Function
) -> Dataset[Any]:
    inputs = tuple((parent, exchange) for parent in parents)
    stage = Stage(steps=(step(operator),), parents=inputs, tasks_per_slot=1, sizes_itself=True)
    return Dataset([Branch(stage, source, functions=functions)])
