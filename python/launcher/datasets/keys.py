"""The canonical encoding of a shuffle's keys.

Keys that are equal in Python have one encoding, whatever their types and their history, and so reach one task. There
Python's own `==` tells them apart, so keys that differ may share an encoding.
"""

import dataclasses
import datetime
import enum
import numbers
import sys
from pathlib import PurePath
from typing import Any

_KINDS = "None, a number, str, bytes, date, time, UUID, path or enum, or a tuple, frozenset or frozen dataclass of them"


class BadKeyError(TypeError):
    """No retry can mend this."""


def encode(key: Any) -> bytes:
    kind = type(key)
    if kind is str:
        return b"s" + key.encode(errors="surrogatepass")  # type: ignore[no-any-return]
    if kind is int:
        return b"n%d" % hash(key)
    if kind is tuple:
        return b"(" + b",".join([encode(part) for part in key]) + b")"
    if key is None:
        return b"N"
    try:
        hash(key)
    except TypeError:
        raise _refusal(key) from None
    try:
        is_unequal = bool(key != key)  # noqa: PLR0124
    except TypeError:
        # The missing value of pandas has no answer to that.
        is_unequal = True
    if is_unequal:
        raise BadKeyError(f"{key!r} cannot be a key, since it is not equal to itself; filter it out, or use None")
    return _encode_rare(key)


def _encode_rare(key: Any) -> bytes:
    if isinstance(key, numbers.Number):
        # Equal numbers of all types have one hash, and unlike a text's, it is the same in every process.
        return b"n%d" % hash(key)
    if isinstance(key, str | bytes | tuple | frozenset):
        return _encode_builtin(key)
    if isinstance(key, enum.Enum):
        return b"e" + str(key.name).encode()
    if isinstance(key, datetime.date | datetime.time | datetime.timedelta):
        return _encode_time(key)
    if isinstance(key, PurePath):
        return encode(str(key).lower())
    if "uuid" in sys.modules and isinstance(key, sys.modules["uuid"].UUID):
        return encode(key.int)
    if "numpy" in sys.modules and isinstance(key, sys.modules["numpy"].bool_):
        return encode(int(key))
    if dataclasses.is_dataclass(key) and not isinstance(key, type):
        fields = [field for field in dataclasses.fields(key) if (field.compare if field.hash is None else field.hash)]
        values = tuple(getattr(key, field.name) for field in fields)
        # A hash of its own means an equality of its own, which only the class knows.
        if hash(key) == hash(values):
            return encode(values)
    raise _refusal(key)


def _encode_builtin(key: Any) -> bytes:
    """A subclass, such as a named tuple, counts as its base if it hashes like that."""
    if isinstance(key, str) and (hash(key) == str.__hash__(key) or isinstance(key, enum.Enum)):
        return b"s" + str.encode(key, errors="surrogatepass")
    if isinstance(key, bytes) and hash(key) == bytes.__hash__(key):
        return b"b" + key
    if isinstance(key, tuple) and hash(key) == tuple.__hash__(key):
        return encode(tuple(key))
    if isinstance(key, frozenset) and hash(key) == frozenset.__hash__(key):
        return b"{" + b",".join(sorted(encode(part) for part in key)) + b"}"
    raise _refusal(key)


def _encode_time(key: datetime.date | datetime.time | datetime.timedelta) -> bytes:
    """Times in different zones are equal if they are the same moment."""
    if isinstance(key, datetime.datetime):
        span = since_epoch(key)
    elif isinstance(key, datetime.date):
        span = datetime.timedelta(key.toordinal())
    elif isinstance(key, datetime.time):
        span = datetime.timedelta(hours=key.hour, minutes=key.minute, seconds=key.second, microseconds=key.microsecond)
        span -= key.utcoffset() or datetime.timedelta()
    else:
        span = key
    return b"t%d,%d,%d" % (span.days, span.seconds, span.microseconds)


def _refusal(key: object) -> BadKeyError:
    return BadKeyError(f"a {type(key).__name__} cannot be a key; use {_KINDS}")


def since_epoch(key: datetime.datetime) -> datetime.timedelta:
    """A time without a zone counts as UTC."""
    return key.replace(tzinfo=None) - datetime.datetime(1970, 1, 1) - (key.utcoffset() or datetime.timedelta())
