"""Reading a task's share of CSV files. The launcher has cut them at the ends of records, and put the header first."""

import csv
import io
import json
import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv

from ..worker.attempt import Attempt
from . import inference

_SEPARATORS = ",;\t|"
_HEADER = re.compile(rb'(?:"[^"]*"|[^\n])*')
_BLOCK_BYTES = 64 << 20
_HEADER_FIRST = "see that the header is the first line, with no title above it"


@dataclass(frozen=True)
class Dialect:
    columns: list[str] | None
    types: dict[str, pa.DataType]
    separator: str | None
    encoding: str
    nulls: list[str]


def print_fitting_types(dialect: Dialect, attempt: Attempt) -> None:
    try:
        table = _read_as_texts(dialect, attempt)
    except ValueError:
        # The task that reads this split will fail on it too, and is then retried or skipped as the user has asked.
        return
    if table is not None:
        untyped = [name for name in table.column_names if name not in dialect.types]
        fits = {name: inference.fitting_types(table.column(name)) for name in untyped}
        attempt.write(json.dumps(fits).encode() + b"\n")


def read(dialect: Dialect, survey: int | None, attempt: Attempt) -> pa.Table | None:
    """`survey` is the position of the parent that has printed the types which fit each split."""
    table = _read_as_texts(dialect, attempt)
    if table is None:
        return None
    lines = [] if survey is None else attempt.input_of(survey).read_bytes().splitlines()
    fits_of_splits = [json.loads(line) for line in set(lines)]
    columns = {}
    for name in table.column_names:
        wanted = dialect.types.get(name) or inference.choose(fits.get(name) for fits in fits_of_splits)
        try:
            columns[name] = table.column(name).cast(wanted)
        except pa.ArrowInvalid as error:
            raise ValueError(f"the column `{name}` is not all {wanted}: {error}; change `types` or `nulls`") from None
    return pa.table(columns)


def _read_as_texts(dialect: Dialect, attempt: Attempt) -> pa.Table | None:
    try:
        content = b"".join(attempt.chunks()).decode(dialect.encoding).encode()
    except UnicodeDecodeError as error:
        place = error.object[max(error.start - 20, 0) : error.end + 20]
        raise ValueError(f'{place!r} is not {dialect.encoding}; name the encoding, as `encoding="cp1252"`') from None
    if not content:
        return None
    match = _HEADER.match(content)
    header = match[0].decode() if match else ""
    separator = dialect.separator or max(_SEPARATORS, key=re.sub('"[^"]*"', "", header).count)
    names = next(csv.reader(io.StringIO(header, newline=""), delimiter=separator))
    _check_names(names, dialect)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=_skip_if_blank)
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        include_columns=dialect.columns,
        null_values=["", *dialect.nulls],
        strings_can_be_null=True,
    )
    reading = pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=False)
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
    except pa.ArrowInvalid as error:
        raise ValueError(f"a row does not fit the header {header[:100]!r}: {error}; {_HEADER_FIRST}") from None


def _skip_if_blank(row: "pyarrow.csv.InvalidRow") -> str:
    return "error" if row.text.strip() else "skip"


def _check_names(names: list[str], dialect: Dialect) -> None:
    if dialect.columns is None and names.count("") > 1:
        raise ValueError(f"several columns have no name in {names}; {_HEADER_FIRST}, or choose `columns`")
    for name in [*(dialect.columns or names), *dialect.types]:
        if name not in names:
            raise ValueError(f"there is no column `{name}`; the header has {names}")
        if names.count(name) > 1:
            raise ValueError(f"the header has `{name}` twice; rename one, or leave both out of `columns`")
