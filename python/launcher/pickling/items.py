"""The lines in which items, and the client's own records, travel.

A line is a name for errors, a tab and the record. A printable text is its own name, and stands alone. In place of its
pickle a record can have `@` and a digest, under which the job's store has the pickle.
"""

import hashlib
import pickle
import re
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import LauncherError, PicklingError
from . import diagnosis
from .fingerprint import fingerprint
from .records import RecordPickler, decode, escape

# The launcher holds a stage's items in memory, up to this size.
_LIST_BYTES = 64 << 20
_NAME_CHARS = 200
_REFERENCE_BYTES = 35
_ADDRESS = re.compile(" at 0x[0-9a-f]+")


class _Outline(reprlib.Repr):
    """An object's own `repr` shows its sets in an order of the process's own, so this shows only its type."""

    def repr_instance(self, value: object, level: int) -> str:
        return repr(value) if type(value).__module__ == "builtins" and not callable(value) else type(value).__name__


_short = reprlib.Repr()
_short.maxstring = _short.maxother = _NAME_CHARS
_outline = _Outline()

# For each digest, this has the start and the length of its pickle in the store.
StoreIndex = dict[bytes, tuple[int, int]]


def name_of(item: object, style: reprlib.Repr = _short) -> str:
    """Names an item to people. An address would differ from run to run."""
    if type(item) is int and abs(item) < 10**30:
        return str(item)
    return " ".join(_ADDRESS.sub("", style.repr(item)).split())[:_NAME_CHARS]


def encode_item(item: object, pickler: RecordPickler) -> bytes:
    if type(item) is str and item.isprintable():
        return item.encode()
    return name_of(item).encode(errors="replace") + b"\t" + pickler.encode(item)


def decode_item(line: bytes, store: Path, index: StoreIndex) -> Any:
    name, tab, record = line.partition(b"\t")
    if not tab:
        return name.decode()
    if not record.startswith(b"@"):
        return decode(record)
    start, length = index[record[1:]]
    with open(store, "rb") as file:
        file.seek(start)
        return pickle.loads(file.read(length))


def identify(line: bytes) -> str:
    return hashlib.blake2b(line, digest_size=16).hexdigest()


class ClientEncoder:
    """With `is_stable`, equal records give equal lines in every run, so that their checkpoints are found again."""

    def __init__(self, pickler: RecordPickler, is_stable: bool) -> None:
        self._pickler = pickler
        self._is_stable = is_stable
        self.store = bytearray()
        self.index: StoreIndex = {}

    def encode(self, records: Sequence[object], are_items: bool) -> list[bytes]:
        room = _LIST_BYTES // max(len(records), 1) - 1 if are_items else None
        lines = []
        for position, record in enumerate(records):
            try:
                lines.append(self._encode(record, room))
            except Exception as error:
                name = f"{'items' if are_items else 'records'}[{position}]"
                raise diagnosis.explain(name, record) or PicklingError(f"cannot pickle `{name}`: {error}") from None
        if are_items and sum(map(len, lines)) + len(lines) > _LIST_BYTES:
            raise LauncherError(
                f"{len(records):,} items are more than a job can list; "
                "group them, or use `launcher.parallelize(items).map(function).collect()`"
            )
        return lines

    def _encode(self, record: object, room: int | None) -> bytes:
        """An item has so much `room` in the list. Any other record needs no name."""
        if type(record) is str and record.isprintable():
            line = record.encode()
            if room is None or len(line) <= room:
                return line
        pickled = self._pickler.dumps(record)
        may_vary = self._is_stable and (pickle.EMPTY_SET in pickled or pickle.FROZENSET in pickled)
        name = b"" if room is None else name_of(record, _outline if may_vary else _short).encode(errors="replace")
        if may_vary:
            return self._put_in_store(name, fingerprint(record), pickled)
        line = name + b"\t" + escape(pickled)
        if room is not None and len(line) > max(room, _REFERENCE_BYTES):
            return self._put_in_store(name[: max(room - _REFERENCE_BYTES, 0)], identify(pickled), pickled)
        return line

    def _put_in_store(self, name: bytes, digest: str, pickled: bytes) -> bytes:
        key = digest.encode()
        if key not in self.index:
            self.index[key] = (len(self.store), len(pickled))
            self.store += pickled
        return name + b"\t@" + key
