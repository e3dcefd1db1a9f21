"""The encodings of keys, with no job."""

import collections
import dataclasses
import datetime as dt
import enum
import itertools
import math
import os
import random
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath

import pytest

from launcher.datasets import keys, sort_keys

Pair = collections.namedtuple("Pair", "left right")
Level = enum.IntEnum("Level", "LOW")
Colour = enum.Enum("Colour", {"RED": "red"}, type=str)
EAST = dt.timezone(dt.timedelta(hours=2))


@dataclasses.dataclass(frozen=True)
class Cell:
    row: int
    note: str = dataclasses.field(default="", compare=False)


@pytest.mark.parametrize(
    "equals",
    [
        [1, 1.0, True, Decimal("1.00"), Fraction(1), 1 + 0j, Level.LOW],
        [0, -0.0, False],
        [2**70, float(2**70)],
        ["red", "RED".lower(), Colour.RED],
        [(1, "a"), Pair(1.0, "a")],
        [frozenset([0, 8, "a"]), frozenset(["a", 8.0, 0])],
        [dt.datetime(2026, 1, 1, 12, tzinfo=EAST), dt.datetime(2026, 1, 1, 10, tzinfo=dt.timezone.utc)],
        [dt.time(12, tzinfo=EAST), dt.time(10, tzinfo=dt.timezone.utc)],
        [dt.timedelta(days=1), dt.timedelta(hours=24)],
        [Cell(1, "a"), Cell(True, "b")],
        [PurePath("a/./b"), PurePath("a", "b")],
        [uuid.UUID(int=5), uuid.UUID("00000000000000000000000000000005")],
    ],
)
def test_equal_keys_have_one_encoding(equals):
    assert all(key == equals[0] for key in equals)
    assert len({keys.encode(key) for key in equals}) == 1


def test_an_encoding_is_the_same_in_every_process(user):
    key = "('a', b'b', None, 1.5, frozenset('xyz'))"
    script = f"from launcher.datasets.keys import encode; print(encode({key}))"
    assert user.run("python", "-c", script).stdout == f"{keys.encode(eval(key))}\n"


def test_a_key_with_no_canonical_encoding_is_refused():
    class Caseless(str):
        def __hash__(self):
            return hash(self.lower())

    for key in [[1], {1}, {}, math.nan, (1, [2]), object(), os.getcwd, Caseless("A"), Cell(math.nan)]:
        with pytest.raises(keys.BadKeyError):
            keys.encode(key)


def random_number(generator):
    near = generator.choice([0, 1, -1, 2**53, -(2**64), 10**30]) + generator.randint(-2, 2)
    tenths = 10 * near + generator.randint(-1, 1)
    return generator.choice([near, float(near), tenths / 10, Decimal(f"{tenths}e-1"), math.inf, -0.0])


def random_text(generator):
    return "".join(generator.choices("\0\1\ta\xff\ud800😀", k=generator.randint(0, 3)))


def random_tuple(generator):
    return (random_text(generator), random_number(generator), b"\0")[: generator.randint(0, 3)]


def random_time(generator):
    return dt.datetime(
        generator.choice([1, 1969, 2026]),
        2,
        1,
        generator.randint(0, 4),
        tzinfo=generator.choice([EAST, dt.timezone.utc]),
    )


@pytest.mark.parametrize("make", [random_number, random_text, random_tuple, random_time])
@pytest.mark.parametrize("reverse", [False, True])
def test_sort_keys_are_in_python_s_order(make, reverse):
    generator = random.Random(1)
    encoded = [(key, sort_keys.encode(key, reverse)) for key in (make(generator) for _ in range(120))]
    for (left, left_bytes), (right, right_bytes) in itertools.product(encoded, repeat=2):
        assert (left_bytes < right_bytes) == (left > right if reverse else left < right), (left, right)


def test_what_has_no_order_is_no_sort_key():
    for key in [math.nan, 10**400, {1}, object()]:
        with pytest.raises(keys.BadKeyError):
            sort_keys.encode(key, reverse=False)
