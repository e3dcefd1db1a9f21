"""A running task's input and output."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..channel import Channel, Message
from ..pickling import items
from ..pickling.exceptions import Blame
from ..pickling.records import RecordPickler, split_lines

# The ids of the values that a client keeps for its workers.
SETTINGS, CODE, STORE = range(3)


@dataclass(frozen=True)
class Settings:
    """What a worker knows before it unpickles any of the user's code."""

    # On the client's machine, workers have its `sys.path` and its working directory.
    path: list[str] | None
    directory: str | None
    threads: int
    buckets: int
    counters: list[str]
    parents: dict[str, list[str]]
    store_index: items.StoreIndex


@dataclass(frozen=True)
class InputFile:
    """`name` is the path below the pattern's folder, with all of its `key=value` folders."""

    path: str
    name: str
    bytes: int


@dataclass(frozen=True)
class Job:
    channel: Channel
    settings: Settings
    values: Path
    pickler: RecordPickler
    # The files of each stage that has asked for them.
    files: dict[str, list[InputFile]]


class Attempt:
    def __init__(self, job: Job, task: Message) -> None:
        self._job = job
        self._task = task
        self._has_read_input = False
        # A thread that a task has left behind must not take the next task's input.
        self._reading = threading.RLock()
        self._has_ended = False
        self.index: int = task["index"]
        self.memory: int = task["memory"]
        self.buckets = job.settings.buckets
        self.pickler = job.pickler
        self.write = job.channel.write
        self.input_file: str | None = task.get("input_file")
        self.partitions: int = task.get("partitions", 0)
        # Each of these has a `file`, a `start` and an `end`.
        self.splits: list[dict[str, int]] = task.get("splits", [])

    @property
    def output_folder(self) -> Path:
        return Path(self._task["output_folder"])

    def input_of(self, parent: int) -> Path:
        """The file or folder with the output of the stage's parent at this position."""
        return Path(self._task["inputs_folder"], self._job.settings.parents[self._task["stage"]][parent])

    def chunks(self) -> Iterator[bytes]:
        chunks = self._job.channel.read_data()
        while True:
            with self._reading:
                self._check_running()
                chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk

    def lines(self) -> Iterator[bytes]:
        return split_lines(self.chunks())

    def decode_item(self, line: bytes) -> Any:
        return items.decode_item(line, self._job.values / str(STORE), self._job.settings.store_index)

    def end(self) -> None:
        """After this, no thread can use the channel in this attempt's name."""
        with self._reading:
            self._has_ended = True

    def skip_input(self) -> None:
        if not self._has_read_input:
            self._has_read_input = True
            self._job.channel.receive()

    def list_files(self) -> list[InputFile]:
        """Returns all files of a stage that reads ranges."""
        stage = self._task["stage"]
        if stage not in self._job.files:
            self._job.files[stage] = [InputFile(**json.loads(line)) for line in self._ask("list").splitlines()]
        return self._job.files[stage]

    def fetch(self, file: int, start: int, end: int) -> bytes:
        return self._ask("fetch", file=file, start=start, end=end)

    def _ask(self, kind: str, **fields: object) -> bytes:
        channel = self._job.channel
        with self._reading:
            self._check_running()
            self.skip_input()
            channel.send(kind, **fields)
            answer = b"".join(channel.read_data())
            channel.receive()
        return answer

    def _check_running(self) -> None:
        if self._has_ended:
            raise RuntimeError("the task has ended, so its input cannot be read any more")


# This has the exception that is on its way up, and the record that caused it.
_blamed: list[tuple[BaseException, Blame]] = []


def blame(error: BaseException, record: object, line: bytes | None = None) -> None:
    """Notes the record on which a function has raised. The first note on an exception is the closest, and stays."""
    if not _blamed or _blamed[0][0] is not error:
        digest = None if line is None else items.identify(line)
        _blamed[:] = [(error, Blame(items.name_of(record), digest))]


def take_blame(error: BaseException) -> Blame | None:
    noted = _blamed.pop() if _blamed else None
    return noted[1] if noted and noted[0] is error else None
