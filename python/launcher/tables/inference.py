"""The type of a column of texts. It follows from all values, so that every task of a job arrives at the same."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from .hashing import Column

# The first type that fits is chosen.
_TYPES: dict[str, pa.DataType] = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.timestamp("us"),
    "zoned time": pa.timestamp("us", "UTC"),
}
# As numbers, a postcode would lose its leading zero, a phone number its plus, and a long id its last digits.
_WOULD_LOSE = {"integer": r"^\+|^-?0[0-9xX]", "float": r"^\+[0-9]+$|^[+-]?(0[0-9xX]|[0-9]{16,}$)"}


def fitting_types(texts: Column) -> list[str] | None:
    """Returns `None` if there are no values."""
    if texts.null_count == len(texts):
        return None
    return [name for name in _TYPES if _fits(texts, name)]


def choose(fits_of_parts: Iterable[list[str] | None]) -> pa.DataType:
    known = [fits for fits in fits_of_parts if fits is not None]
    for name, data_type in _TYPES.items():
        if known and all(name in fits for fits in known):
            return data_type
    return pa.string()


def _fits(texts: Column, name: str) -> bool:
    try:
        # Most types fail on the first few values, which is much quicker to find out.
        texts.slice(0, 100).cast(_TYPES[name])
        texts.cast(_TYPES[name])
    except pa.ArrowInvalid:
        return False
    return name not in _WOULD_LOSE or not pc.any(pc.match_substring_regex(texts, _WOULD_LOSE[name])).as_py()
