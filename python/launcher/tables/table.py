"""A table's methods. Each records a step on the client, which workers carry out later."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from .. import actions
from ..datasets.keys import BadKeyError
from ..datasets.sources import Paths, to_patterns
from ..graph import Exchange, Stage, Work, check_function, step
from ..options import JobOptions, StrPath
from ..outcome import Outcome
from ..pickling.records import split_lines
from ..staged import Keys, Staged
from . import csv_files, exchange, parquet_files, steps
from .steps import Evaluate, Function, Sink

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A task holds its whole partition in memory, so there are several for each slot.
_PARTITIONS_PER_SLOT = 4


@dataclass(frozen=True)
class _Node:
    """One step that gives a partition. Its `evaluate` first takes its parent's position, or its inputs' evaluations."""

    step: str
    evaluate: Callable[..., pa.Table | None]
    parent: tuple[Stage, Exchange] | None = None
    inputs: tuple[_Node, ...] = ()
    function: Function | None = None
    # This runs over the stage's input beforehand, and its output is then the node's parent.
    survey: Stage | None = None


@dataclass
class _StageBuilder:
    """Fuses a tree of nodes into one stage."""

    keys: Keys
    steps: list[str] = field(default_factory=list)
    parents: list[tuple[Stage, Exchange]] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)

    def add(self, node: _Node) -> Evaluate:
        evaluate = node.evaluate
        parent = node.parent
        if node.survey:
            # It reads what the stage reads, and so needs the stage's memory and its patience with bad files.
            keys = {name: value for name, value in self.keys.items() if name not in ("name", "write")}
            parent = (replace(node.survey, keys=keys), "broadcast")
        if parent:
            if parent not in self.parents:
                self.parents.append(parent)
            evaluate = partial(evaluate, self.parents.index(parent))
        if node.function:
            self.functions.append(node.function)
            evaluate = partial(evaluate, [self.add(each) for each in node.inputs])
        self.steps.append(node.step)
        return evaluate


@dataclass(frozen=True)
class Broadcast:
    """A small table, all of which goes to each partition of another. `map_partitions` takes it."""

    _node: _Node


class Table(Staged):
    """A recipe for Arrow data, spread over partitions. Nothing runs before an action, such as `collect`."""

    def __init__(self, node: _Node, keys: Keys, key_count: int = 0) -> None:
        self._node = node
        self._keys = keys
        # The rows are partitioned by so many columns.
        self._key_count = key_count

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a task cannot use a launcher.Table; give it to `map_partitions`, or `collect` it first")

    def map_partitions(self, function: Callable[..., Any], *others: Table | Broadcast) -> Table:
        """Calls `function` with each partition as a `pyarrow.Table`, and with the matching partition of each other.

        It returns a table of pyarrow, DuckDB, Polars or pandas. Partitions match if all tables were repartitioned by
        the keys that they are to meet on. A table that is `broadcast` needs none of that.
        """
        check_function("map_partitions", function, may_yield=False)
        keys = self._keys
        for other in others:
            if isinstance(other, Table):
                self._check_match(other)
                keys = {**other._keys, **keys}
            elif not isinstance(other, Broadcast):
                raise TypeError(f"a {type(other).__name__} is no launcher.Table; let the function capture it instead")
        inputs = (self._node, *(other._node for other in others))
        node = _Node(step("map_partitions"), partial(steps.apply, function), inputs=inputs, function=function)
        return Table(node, keys, self._key_count)

    def repartition(self, partitions: int | None = None, *, by: str | Sequence[str] = ()) -> Table:
        """Brings the rows that agree in the columns `by` into one partition. Without any, it deals them out evenly."""
        if not isinstance(partitions, int | None):
            raise TypeError(f"`repartition` takes a number first; for columns, write `by={partitions!r}`")
        columns = _to_list(by)
        parent = self._close("repartition", partial(exchange.write_partitions, columns))
        node = _Node(step("repartition"), exchange.read_partition, parent=(parent, "files"))
        return Table(node, {} if partitions is None else {"parallelism": partitions}, len(columns))

    def broadcast(self) -> Broadcast:
        """Lets each partition of another table have all of this one, which must fit in a task's memory."""
        parent = self._close("broadcast", exchange.print_partition)
        return Broadcast(_Node(step("broadcast"), exchange.read_broadcast, parent=(parent, "broadcast")))

    def collect(self, **options: Unpack[JobOptions]) -> pa.Table:
        """Runs a job, and brings all rows to the client's memory, in the order of their partitions."""
        stage = self._close("collect", exchange.print_partition)
        return actions.gather([stage], options, lambda printed: exchange.decode_printed(b"".join(printed)))[0]

    def count(self, **options: Unpack[JobOptions]) -> int:
        """Runs a job, and counts the rows."""
        stage = self._close("count", steps.print_count)
        return actions.gather([stage], options, lambda printed: sum(map(int, split_lines(printed))))[0]

    def write_parquet(
        self,
        folder: StrPath,
        *,
        partition_by: str | Sequence[str] = (),
        replace: Literal["partitions"] | None = None,
        compression: str = "snappy",
        **options: Unpack[JobOptions],
    ) -> Outcome:
        """Runs a job that writes Parquet files, in `key=value` folders for the columns `partition_by`.

        With `replace="partitions"`, just the folders that get rows are replaced, and the table's others stay.
        """
        columns = _to_list(partition_by)
        if replace and not columns:
            raise ValueError('`replace="partitions"` needs `partition_by`; to replace all, set `overwrite=True`')
        writing = self._with_key("write", {"path": os.fspath(folder), "only": "files", "replace": replace})
        return actions.write(
            writing._close("write_parquet", partial(parquet_files.write, columns, compression)), options
        )

    def _with_keys(self, change: Callable[[Keys], Keys]) -> Table:
        return Table(self._node, change(self._keys), self._key_count)

    def _check_match(self, other: Table) -> None:
        if not self._key_count or not other._key_count:
            raise ValueError(
                "the tables' partitions do not match; "
                "give each `repartition(by=…)` with the columns that they meet on, or `broadcast` the smaller"
            )
        if (self._key_count, self._keys.get("parallelism")) != (other._key_count, other._keys.get("parallelism")):
            raise ValueError("the tables' partitions do not match; give each as many, and by as many columns")

    def _close(self, operator: str, sink: Sink) -> Stage:
        builder = _StageBuilder(self._keys)
        evaluate = builder.add(self._node)
        return Stage(
            steps=(*builder.steps, step(operator)),
            keys=self._keys,
            parents=tuple(builder.parents),
            work=Work(partial(steps.run, evaluate, sink), tuple(builder.functions), (BadKeyError,)),
            tasks_per_slot=0 if "read" in self._keys else _PARTITIONS_PER_SLOT,
        )


def read_parquet(
    path: Paths, *, columns: Sequence[str] | None = None, types: Mapping[str, pa.DataType] | None = None
) -> Table:
    """Parquet files, split by row group. Only the wanted `columns` are fetched.

    Each `key=value` folder gives a column. Its type follows from all of its values, unless `types` has it.
    """
    scan = partial(parquet_files.read, None if columns is None else _to_list(columns), _checked(types))
    return Table(_Node(step("read_parquet"), scan), {"read": {"path": to_patterns(path), "ranges": True}})


def read_csv(
    path: Paths,
    *,
    columns: Sequence[str] | None = None,
    types: Mapping[str, pa.DataType] | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    nulls: Sequence[str] = (),
) -> Table:
    """CSV files with a header, which shows their `separator`. A field that is empty or one of `nulls` has no value.

    A column's type follows from all of its values, so the files are read twice, unless `types` has all of `columns`.
    """
    wanted = None if columns is None else _to_list(columns)
    dialect = csv_files.Dialect(wanted, _checked(types), separator, encoding, _to_list(nulls))
    keys = {"read": {"path": to_patterns(path), "header": "repeat", "format": "csv"}}
    node = _Node(step("read_csv"), partial(csv_files.read, dialect, None))
    if wanted is None or not set(wanted) <= set(dialect.types):
        survey = Stage((step("infer_types"),), work=Work(partial(csv_files.print_fitting_types, dialect)))
        node = replace(node, evaluate=partial(csv_files.read, dialect), survey=survey)
    return Table(node, keys)


def _checked(types: Mapping[str, pa.DataType] | None) -> dict[str, pa.DataType]:
    for name, given in (types or {}).items():
        if not isinstance(given, pa.DataType):
            raise TypeError(f"`types` has {given!r} for `{name}`; give a type of pyarrow's, such as `pyarrow.int64()`")
    return dict(types or {})


def _to_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
