"""How a table's rows move between stages, and to the client: always as Arrow's own streams."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from ..datasets.keys import BadKeyError
from ..worker.attempt import Attempt
from .hashing import kind_of, partition_numbers
from .steps import concatenate

_ROWS = "rows.arrow"
_KEYS = "keys.json"


def write_partitions(by: list[str], table: pa.Table, attempt: Attempt) -> None:
    if missing := [name for name in by if name not in table.column_names]:
        raise BadKeyError(f"cannot repartition by `{missing[0]}`; the columns are {', '.join(table.column_names)}")
    keys = [table.column(name) for name in by]
    kinds = json.dumps({name: kind_of(name, key.type) for name, key in zip(by, keys, strict=True)})
    parts = _by_keys(table, keys, attempt.partitions) if by and table.num_rows else _evenly(table, attempt)
    for number in range(attempt.partitions):
        part = parts.get(number, table.slice(0, 0))
        # A reader that gets no rows must still learn the columns, and the kinds of the keys.
        folder = attempt.output_folder / str(number)
        with pa.OSFile(str(folder / _ROWS), "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(part)
        if by and table.num_rows:
            (folder / _KEYS).write_text(kinds)


def read_partition(parent: int, attempt: Attempt) -> pa.Table:
    folders = sorted(attempt.input_of(parent).iterdir(), key=lambda folder: int(folder.name))
    _check_kinds(attempt)
    files = [folder / _ROWS for folder in folders if (folder / _ROWS).exists()]
    return concatenate([pa.ipc.open_stream(pa.memory_map(str(file))).read_all() for file in files])


def print_partition(table: pa.Table, attempt: Attempt) -> None:
    """Each table comes after a line with its length, and before a line end."""
    output = pa.BufferOutputStream()
    with pa.ipc.new_stream(output, table.schema) as writer:
        writer.write_table(table)
    stream = output.getvalue().to_pybytes()
    for part in (b"%d\n" % len(stream), stream, b"\n"):
        attempt.write(part)


def read_broadcast(parent: int, attempt: Attempt) -> pa.Table:
    return decode_printed(attempt.input_of(parent).read_bytes())


def decode_printed(printed: bytes) -> pa.Table:
    tables = []
    position = 0
    while position < len(printed):
        start = printed.index(b"\n", position) + 1
        end = start + int(printed[position:start])
        # The copy puts the stream at an address that is aligned, as other libraries expect.
        tables.append(pa.ipc.open_stream(printed[start:end]).read_all())
        position = end + 1
    return concatenate(tables)


def _by_keys(table: pa.Table, keys: list[pa.ChunkedArray], count: int) -> dict[int, pa.Table]:
    numbers = partition_numbers(keys, count)
    ordered = table.take(pc.sort_indices(numbers))
    parts = {}
    start = 0
    for size in sorted(pc.value_counts(numbers).to_pylist(), key=lambda size: size["values"]):
        parts[size["values"]] = ordered.slice(start, size["counts"])
        start += size["counts"]
    return parts


def _evenly(table: pa.Table, attempt: Attempt) -> dict[int, pa.Table]:
    count = attempt.partitions
    parts = {}
    for turn in range(count):
        start, end = table.num_rows * turn // count, table.num_rows * (turn + 1) // count
        # Each task begins with another reader, so that the odd rows do not all go to one.
        parts[(attempt.index + turn) % count] = table.slice(start, end - start)
    return parts


def _check_kinds(attempt: Attempt) -> None:
    """An engine would join the text "1" with the number 1, but their rows are in different partitions."""
    seen: dict[int, tuple[str, str]] = {}
    for text in sorted({file.read_text() for file in attempt.input_of(0).parent.glob(f"*/*/{_KEYS}")}):
        for position, (name, kind) in enumerate(json.loads(text).items()):
            if kind is None:
                continue
            other_name, other_kind = seen.setdefault(position, (name, kind))
            if other_kind != kind:
                raise BadKeyError(
                    f"the key `{other_name}` has {other_kind} and the key `{name}` has {kind}, so their rows would not "
                    "meet; cast one of them before `repartition`"
                )
