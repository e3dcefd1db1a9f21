"""What a worker does within one task of a dataset: its source, its narrow steps and its end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ..pickling.items import encode_item
from ..pickling.records import decode, whole_lines
from ..tasks import built
from ..worker.attempt import Attempt, blame

Records = Iterator[Any]
Function = Callable[..., Any]
Source = Callable[[Attempt], Records]
Step = Callable[[Records], Records]
Sink = Callable[[Records, Attempt], None]

# In a CSV record, the launcher puts these bytes for a line break.
_ESCAPED_LINE_BREAK = b"\xc0\x8a"
_CHUNK_BYTES = 1 << 20
_SAMPLES = 4
# A small object takes about this much memory beyond its pickle.
_OBJECT_BYTES = 120


def run(source: Source, steps: Sequence[Step], sink: Sink, attempt: Attempt) -> None:
    records = source(attempt)
    for step in steps:
        records = step(records)
    sink(records, attempt)


def read_text(attempt: Attempt) -> Records:
    return chain.from_iterable(_split_text(block) for block in whole_lines(attempt.chunks()))


def _split_text(block: bytes) -> list[str]:
    try:
        return block.decode().split("\n")
    except UnicodeDecodeError:
        return [_decode_line(line) for line in block.split(b"\n")]


def _decode_line(line: bytes) -> str:
    try:
        return line.replace(_ESCAPED_LINE_BREAK, b"\n").decode()
    except UnicodeDecodeError:
        raise ValueError(f"the line {line[:80]!r} is not UTF-8; convert the file, or use `read_byte_lines`") from None


def read_byte_lines(attempt: Attempt) -> Records:
    return attempt.lines()


def read_whole_file(attempt: Attempt) -> Records:
    if attempt.input_file is not None:
        yield attempt.input_file, b"".join(attempt.chunks())


def read_items(attempt: Attempt) -> Records:
    return (attempt.decode_item(line) for line in attempt.lines())


def read_values(attempt: Attempt) -> Records:
    """Each line is one record, after a key if there is one."""
    return (decode(line.rpartition(b"\t")[2]) for line in attempt.lines())


def map_each(function: Function, records: Records) -> Records:
    call = built(function)
    for record in records:
        try:
            result = call(record)
        except Exception as error:
            blame(error, record)
            raise
        yield result


def keep_if(function: Function, records: Records) -> Records:
    call = built(function)
    return flat_map(lambda record: [record] if call(record) else [], records)


def flat_map(function: Function, records: Records) -> Records:
    return chain.from_iterable(_expand_each(built(function), records))


def _expand_each(call: Function, records: Records) -> Iterator[Iterable[Any]]:
    for record in records:
        try:
            results = call(record)
        except Exception as error:
            blame(error, record)
            raise
        # A list has nothing left to raise, and is passed on fastest as it is.
        yield results if type(results) is list else _expand_lazily(results, record)


def _expand_lazily(results: Iterable[Any], record: object) -> Records:
    try:
        yield from results
    except Exception as error:
        blame(error, record)
        raise


def map_partition(function: Function, records: Records) -> Records:
    results: Iterable[Any] = built(function)(records)
    return iter(results)


def key_by(function: Function, records: Records) -> Records:
    call = built(function)
    return map_each(lambda record: (call(record), record), records)


def map_values(function: Function, pairs: Records) -> Records:
    call = built(function)

    def map_value(pair: tuple[Any, Any]) -> tuple[Any, Any]:
        key, value = pair
        return key, call(value)

    return map_each(map_value, pairs)


def write_values(records: Records, attempt: Attempt) -> None:
    for line in map_each(attempt.pickler.encode, records):
        attempt.write(line + b"\n")


def write_items(records: Records, attempt: Attempt) -> None:
    for line in map_each(lambda record: encode_item(record, attempt.pickler), records):
        attempt.write(line + b"\n")


def write_lists(records: Records, attempt: Attempt) -> None:
    for chunk in in_chunks(records, _CHUNK_BYTES, attempt):
        attempt.write(attempt.pickler.encode(chunk) + b"\n")


def write_count(records: Records, attempt: Attempt) -> None:
    attempt.write(b"%d\n" % sum(1 for _ in records))


def write_text(records: Records, attempt: Attempt) -> None:
    for line in map_each(_to_text, records):
        attempt.write(line + b"\n")


def _to_text(record: object) -> bytes:
    """A tuple's fields are separated by tabs, as a job file's key and value are."""
    if isinstance(record, tuple):
        return b"\t".join([field if isinstance(field, bytes) else str(field).encode() for field in record])
    return record if isinstance(record, bytes) else str(record).encode()


def write_files(function: Function, records: Records, attempt: Attempt) -> None:
    built(function)(records, attempt.output_folder)


def in_chunks(records: Records, size: int, attempt: Attempt) -> Iterator[list[Any]]:
    """Yields lists that take about `size` bytes of memory."""
    count = 1
    while chunk := list(islice(records, count)):
        samples = chunk[:: max(1, len(chunk) // _SAMPLES)]
        # It grows by steps, since the first few records may be the smallest.
        count = max(1, min(4 * count, size // mean_size(samples, attempt)))
        yield chunk


def mean_size(samples: Sequence[object], attempt: Attempt) -> int:
    sizes = [len(pickled) for pickled in map_each(attempt.pickler.dumps, iter(samples))]
    return _OBJECT_BYTES + 2 * sum(sizes) // len(sizes)
