"""Records as lines. The launcher partitions, sorts and spills lines, and a tab ends a line's key."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from .pickler import Pickler

# The classes that a job has sent by value, such as those of `__main__`. Records refer to them by these names.
# Otherwise each would hold its whole class, and would overwrite the client's own when it came back.
Classes = dict[str, type]

worker_classes: Classes = {}
_classes: ContextVar[Classes] = ContextVar("classes", default=worker_classes)


def class_named(name: str) -> type:
    return _classes.get()[name]


@contextmanager
def with_classes(classes: Classes) -> Iterator[None]:
    """Lets the client decode the records of the job that has these classes."""
    token = _classes.set(classes)
    try:
        yield
    finally:
        _classes.reset(token)


class RecordPickler(Pickler):
    """One pickler serves many records, since making one costs more than most records do."""

    def __init__(self, classes: Classes) -> None:
        self._parts: list[bytes] = []
        super().__init__(SimpleNamespace(write=self._parts.append))
        self.names = {id(known): name for name, known in classes.items()}

    def reducer_override(self, value: object) -> Any:
        if id(value) in self.names:
            return class_named, (self.names[id(value)],)
        return super().reducer_override(value)

    def dumps(self, record: object) -> bytes:
        try:
            self.dump(record)
            return b"".join(self._parts)
        finally:
            self._parts.clear()
            self.clear_memo()

    def encode(self, record: object) -> bytes:
        """The result holds no line end and no tab."""
        return escape(self.dumps(record))


def escape(data: bytes) -> bytes:
    return data.replace(b"\x1b", b"\x1b0").replace(b"\n", b"\x1b1").replace(b"\t", b"\x1b2")


def decode(text: bytes) -> Any:
    return pickle.loads(text.replace(b"\x1b2", b"\t").replace(b"\x1b1", b"\n").replace(b"\x1b0", b"\x1b"))


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts a stream anew, so that each block is whole lines, without the last one's end."""
    pending: list[bytes] = []
    for chunk in chunks:
        before, line_end, after = chunk.rpartition(b"\n")
        if line_end:
            yield b"".join([*pending, before])
            pending.clear()
        pending.append(after)
    if any(pending):
        yield b"".join(pending)


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for block in whole_lines(chunks):
        yield from block.split(b"\n")
