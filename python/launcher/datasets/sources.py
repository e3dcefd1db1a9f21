"""The datasets that come from files, or from the client's memory."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from ..graph import Stage, step
from ..options import StrPath
from . import steps
from .dataset import Branch, Dataset

T = TypeVar("T")

Paths = StrPath | Sequence[StrPath]


def read_lines(path: Paths) -> Dataset[str]:
    """The lines of files, folders, globs or URLs, without their ends. One that is not UTF-8 fails its task.

    In a `.csv` file, a line break within quotes stays in its record.
    """
    return _read("read_lines", path, {"escape": True}, steps.read_text)


def read_rows(path: Paths) -> Dataset[str]:
    """The records of CSV files with any separator, as they are written, without each file's header."""
    return _read("read_rows", path, {"escape": True, "header": "skip"}, steps.read_text)


def read_byte_lines(path: Paths) -> Dataset[bytes]:
    """Lines as they are, without the final LF."""
    return _read("read_byte_lines", path, {"format": "bytes"}, steps.read_byte_lines)


def read_files(path: Paths) -> Dataset[tuple[str, bytes]]:
    """Each file's path and all its bytes. Each file gets a task of its own, whatever the `parallelism`."""
    return _read("read_files", path, {"raw": True}, steps.read_whole_file)


def parallelize(records: Iterable[T]) -> Dataset[T]:
    """The client's own records, shared evenly and in order among the tasks."""
    stage = Stage(steps=(step("parallelize"),), records=list(records), tasks_per_slot=1)
    return Dataset([Branch(stage, steps.read_items)])


def to_patterns(path: Paths) -> list[str]:
    paths = [path] if isinstance(path, str | os.PathLike) else path
    return [os.fspath(each) for each in paths]


def _read(operator: str, path: Paths, reading: dict[str, object], source: steps.Source) -> Dataset[Any]:
    stage = Stage(steps=(step(operator),), keys={"read": {"path": to_patterns(path), **reading}})
    return Dataset([Branch(stage, source)])
