"""Which partition each row falls to. Equal keys fall to one, whatever the width, the unit or the encoding of their type."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc

from ..datasets.keys import BadKeyError

# This is an array of pyarrow's, in one chunk or in several.
Column = Any

_MULTIPLIER = pa.scalar(0x9E3779B97F4A7C15, pa.uint64())
_HALF = pa.scalar(32, pa.uint64())
_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}


def kind_of(name: str, key: pa.DataType) -> str | None:
    """Keys can meet only if they are of one kind. A column of nothing but nulls has none."""
    types = pa.types
    if isinstance(key, pa.DictionaryType):
        return kind_of(name, key.value_type)
    if types.is_null(key):
        return None
    if key in (pa.float16(), pa.float32()):
        # An engine finds 0.1 equal to the decimal, but at full width the two differ.
        return "short floats"
    if types.is_integer(key) or types.is_floating(key) or types.is_decimal(key) or types.is_boolean(key):
        return "numbers"
    if types.is_date(key) or types.is_timestamp(key) or types.is_time(key) or types.is_duration(key):
        return "times"
    if key in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()) or types.is_fixed_size_binary(key):
        return "texts"
    raise BadKeyError(f"`{name}` has the type {key}, which cannot be a key; use numbers, texts, dates or times")


def partition_numbers(keys: list[Column], count: int) -> Column:
    hashes: Column = pa.scalar(0, pa.uint64())
    for key in keys:
        bits = pa.chunked_array([_to_bits(chunk) for chunk in key.chunks], pa.uint64())
        hashes = _mix(_mix(pc.add(hashes, bits.fill_null(0))))
    # The upper half, times the count, has the partition's number in its own upper half.
    scaled = pc.multiply(pc.shift_right(hashes, _HALF), pa.scalar(count, pa.uint64()))
    return pc.shift_right(scaled, _HALF).cast(pa.int32())


def _mix(values: Column) -> Column:
    return pc.multiply(pc.bit_wise_xor(values, pc.shift_right(values, _HALF)), _MULTIPLIER)


def _to_bits(values: Column) -> Column:
    kind = kind_of("", values.type)
    if pa.types.is_dictionary(values.type):
        return _to_bits(values.dictionary).take(values.indices)
    if kind is None:
        return pa.nulls(len(values), pa.uint64())
    if kind == "texts":
        return _by_distinct(values.cast(pa.large_binary()), crc32, pa.uint64())
    if kind == "times":
        return _to_microseconds(values).view(pa.uint64())
    # Arrow's own cast can round a decimal differently at another scale.
    is_decimal = pa.types.is_decimal(values.type)
    floats = _by_distinct(values, float, pa.float64()) if is_decimal else values.cast(pa.float64(), safe=False)
    # Adding zero turns -0.0 into 0.0, and NaN has many bit patterns.
    return pc.if_else(pc.is_nan(floats), 0.0, pc.add(floats, 0.0)).view(pa.uint64())


def _by_distinct(values: Column, convert: Callable[[Any], object], result: pa.DataType) -> Column:
    encoded = values.dictionary_encode()
    return pa.array([convert(value) for value in encoded.dictionary.to_pylist()], result).take(encoded.indices)


def _to_microseconds(values: Column) -> Column:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())
    unit = values.type.unit
    return pc.divide(ticks, 1_000) if unit == "ns" else pc.multiply(ticks, _MICROSECONDS[unit])
