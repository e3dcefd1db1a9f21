"""The two sides of each shuffle, on a worker.

A line for each record would cost more in Python than most steps do. So keys are hashed into buckets, and a line has
many pairs of one bucket. The launcher partitions, sorts and spills those lines, and a reader holds one bucket at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from typing import Any
from zlib import crc32

from ..pickling.records import decode
from ..tasks import built
from ..worker.attempt import Attempt, blame
from . import keys, sort_keys
from .steps import Function, Records, in_chunks, map_each, mean_size

Pair = tuple[Any, Any]

# This mark follows a line's tab. The right side of a join sorts first, so only that must be held in memory.
RIGHT = b"0"
LEFT = b"1"
# The launcher takes lines of up to 64 MiB.
_LINE_BYTES = 4 << 20
_MAX_PAIRS_UNCHECKED = 1 << 16
_SAMPLES = 4
_ABSENT = object()


def write_pairs(side: bytes, pairs: Records, attempt: Attempt) -> None:
    for chunk in in_chunks(pairs, attempt.memory, attempt):
        for pair in chunk:
            if type(pair) is not tuple or len(pair) != 2:
                _check_pair(pair)
        _write_buckets(chunk, side, attempt)


def write_distinct(records: Records, attempt: Attempt) -> None:
    write_combined(_keep_first, ((record, None) for record in records), attempt)


def write_combined(function: Function, pairs: Records, attempt: Attempt) -> None:
    totals: dict[Any, Any] = {}
    _combine(totals, partial(_reduce_into, totals, built(function)), pairs, attempt)


def write_counts(records: Records, attempt: Attempt) -> None:
    counts: Counter[Any] = Counter()
    # This loop is in C, which makes it twice as fast as any `reduce_by_key`.
    _combine(counts, counts.update, records, attempt)


def _combine(totals: dict[Any, Any], add_all: Callable[[Records], None], records: Records, attempt: Attempt) -> None:
    """Adds records to the totals for as long as those fit in the task's memory, and sends them on when it is full."""
    count = 1
    for first in records:
        add_all(chain([first], islice(records, count)))
        # The first totals are often those of frequent keys, and the largest.
        samples = [*islice(totals.items(), _SAMPLES), *islice(reversed(totals.items()), _SAMPLES)]
        room = attempt.memory // mean_size(samples, attempt)
        if len(totals) >= room:
            _write_buckets(totals.items(), LEFT, attempt)
            totals.clear()
        count = max(1, min(4 * count, room // 4, _MAX_PAIRS_UNCHECKED))
    _write_buckets(totals.items(), LEFT, attempt)


def write_sorted(function: Function, reverse: bool, records: Records, attempt: Attempt) -> None:
    key_of = built(function)

    def to_line(record: object) -> bytes:
        return b"%s\t%s\n" % (sort_keys.encode(key_of(record), reverse), attempt.pickler.encode(record))

    for line in map_each(to_line, records):
        attempt.write(line)


def read_reduced(function: Function, attempt: Attempt) -> Records:
    reduce = built(function)
    for bucket in _read_buckets(attempt):
        totals: dict[Any, Any] = {}
        for _, pairs in bucket:
            _reduce_into(totals, reduce, pairs)
        yield from totals.items()


def read_distinct(attempt: Attempt) -> Records:
    return (record for record, _ in read_reduced(_keep_first, attempt))


def read_groups(attempt: Attempt) -> Records:
    for bucket in _read_buckets(attempt):
        groups = defaultdict(list)
        for _, pairs in bucket:
            for key, value in pairs:
                groups[key].append(value)
        yield from groups.items()


def read_joined(keeps_unmatched: bool, attempt: Attempt) -> Records:
    unmatched = [None] if keeps_unmatched else []
    for bucket in _read_buckets(attempt):
        partners = defaultdict(list)
        for side, pairs in bucket:
            for key, value in pairs:
                if side == RIGHT:
                    partners[key].append(value)
                else:
                    for partner in partners.get(key, unmatched):
                        yield key, (value, partner)


def _keep_first(first: object, _: object) -> object:
    return first


def _reduce_into(totals: dict[Any, Any], reduce: Function, pairs: Iterable[Pair]) -> None:
    """This is the innermost loop of a word count."""
    total_of = totals.get
    absent = _ABSENT
    for pair in pairs:
        if type(pair) is not tuple:
            _check_pair(pair)
        try:
            key, value = pair
            total = total_of(key, absent)
            totals[key] = value if total is absent else reduce(total, value)
        except Exception as error:
            _check_pair(pair)
            blame(error, pair)
            raise


def _check_pair(pair: Any) -> None:
    try:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise keys.BadKeyError("this step needs pairs of a key and a value; make them with `key_by` or `map`")
        keys.encode(pair[0])
    except keys.BadKeyError as error:
        blame(error, pair)
        raise error from None


def _write_buckets(pairs: Iterable[Pair], side: bytes, attempt: Attempt) -> None:
    count = attempt.buckets
    encode = keys.encode
    # Keys and values take turns in a bucket, since tuples would double the time of its pickling.
    buckets: dict[int, list[Any]] = defaultdict(list)
    for pair in pairs:
        try:
            buckets[crc32(encode(pair[0])) % count].extend(pair)
        except keys.BadKeyError as error:
            blame(error, pair)
            raise
    for number, members in buckets.items():
        _write_bucket(b"%d\t%s" % (number, side), members, attempt)


def _write_bucket(start: bytes, members: list[Any], attempt: Attempt) -> None:
    encoded = attempt.pickler.encode(members)
    if len(encoded) <= _LINE_BYTES or len(members) == 2:
        attempt.write(b"%s%s\n" % (start, encoded))
        return
    # Each part is meant to fill half of a line.
    pairs_in_part = max(1, len(members) // 2 * _LINE_BYTES // (2 * len(encoded)))
    for first in range(0, len(members), 2 * pairs_in_part):
        _write_bucket(start, members[first : first + 2 * pairs_in_part], attempt)


def _read_buckets(attempt: Attempt) -> Iterator[Iterator[tuple[bytes, Iterator[Pair]]]]:
    """Yields each bucket's lines, as their side and their pairs."""
    split_lines = (line.partition(b"\t") for line in attempt.lines())
    for _, lines in groupby(split_lines, lambda parts: parts[0]):
        yield ((rest[:1], _to_pairs(decode(rest[1:]))) for _, _, rest in lines)


def _to_pairs(members: list[Any]) -> Iterator[Pair]:
    in_turn = iter(members)
    return zip(in_turn, in_turn, strict=True)
