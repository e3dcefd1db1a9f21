"""Reading a task's row groups through the launcher, and writing its partition as Parquet."""

import io
from itertools import accumulate
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from ..worker.attempt import Attempt, InputFile
from . import inference, pandas_index
from .steps import concatenate

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# This is the folder's value for a null, in Hive and in all that follow it.
_NULL = "__HIVE_DEFAULT_PARTITION__"

# For each stage's list of files, by its `id`, this has the types of their folders' keys.
_folder_types: dict[int, dict[str, pa.DataType]] = {}


class _StoredFile(io.RawIOBase):
    """One of the stage's files, on whichever store. Each read is one request."""

    def __init__(self, attempt: Attempt, number: int) -> None:
        self._attempt = attempt
        self._number = number
        self._size = attempt.list_files()[number].bytes
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = min(self._position, self._size)
        self._position = self._size if size < 0 else min(start + size, self._size)
        return self._attempt.fetch(self._number, start, self._position)


def read(columns: list[str] | None, types: dict[str, pa.DataType], attempt: Attempt) -> pa.Table | None:
    if not attempt.splits:
        return None
    files = attempt.list_files()
    if id(files) not in _folder_types:
        _folder_types[id(files)] = _infer_folder_types(files)
    folder_types = _folder_types[id(files)]
    if unknown := set(types) - set(folder_types):
        raise ValueError(f"`types` is for `key=value` folders, and there is none for `{min(unknown)}`; remove it")
    tables = []
    for split in attempt.splits:
        file = files[split["file"]]
        try:
            table = _read_split(split, columns, {**folder_types, **types}, attempt)
        except pa.ArrowInvalid as error:
            raise ValueError(f"cannot read {file.path} as Parquet: {error}") from None
        if table is not None:
            tables.append(table)
    return concatenate(tables) if tables else None


def _read_split(
    split: dict[str, int], columns: list[str] | None, folder_types: dict[str, pa.DataType], attempt: Attempt
) -> pa.Table | None:
    import pyarrow.parquet as pq

    file = attempt.list_files()[split["file"]]
    # Neighbouring columns are then fetched in one request.
    parquet = pq.ParquetFile(_StoredFile(attempt, split["file"]), pre_buffer=True)
    starts = [min(_start_of(parquet.metadata.row_group(n)), file.bytes - 1) for n in range(parquet.num_row_groups)]
    groups = [number for number, start in enumerate(starts) if split["start"] <= start < split["end"]]
    # A file with no rows still has columns, which its first split passes on.
    if not groups and split["start"] > 0:
        return None

    stored = parquet.schema_arrow.names
    table = parquet.read_row_groups(groups, [name for name in stored if columns is None or name in columns])
    bounds = [0, *accumulate(parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups))]
    table = pandas_index.to_columns(table, [range(bounds[number], bounds[number + 1]) for number in groups])
    known = list(dict.fromkeys([*stored, *table.column_names, *folder_types]))
    wanted = known if columns is None else columns
    if missing := [name for name in wanted if name not in known]:
        raise ValueError(f"{file.path} has no column `{missing[0]}`; it has {', '.join(known)}")
    values = _folder_values(file)
    for name in wanted:
        if name not in table.column_names:
            value = pa.scalar(values.get(name), pa.string()).cast(folder_types[name])
            table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table.select(wanted)


def _start_of(group: "pq.RowGroupMetaData") -> int:
    """A row group belongs to the split in which this offset lies."""
    return max(group.column(0).data_page_offset, 0) if group.num_columns else 0


def _folder_values(file: InputFile) -> dict[str, str | None]:
    pairs = [folder.partition("=") for folder in file.name.split("/")[:-1]]
    return {unquote(key): None if value == _NULL else unquote(value) for key, mark, value in pairs if key and mark}


def _infer_folder_types(files: list[InputFile]) -> dict[str, pa.DataType]:
    values: dict[str, set[str | None]] = {}
    for file in files:
        for key, value in _folder_values(file).items():
            values.setdefault(key, set()).add(value)
    arrays = {key: pa.array(list(texts), pa.string()) for key, texts in values.items()}
    return {key: inference.choose([inference.fitting_types(texts)]) for key, texts in arrays.items()}


def write(partition_by: list[str], compression: str, table: pa.Table, attempt: Attempt) -> None:
    import pyarrow.parquet as pq

    name = f"part-{attempt.index:05}"
    if missing := [column for column in partition_by if column not in table.column_names]:
        raise ValueError(f"cannot partition by `{missing[0]}`; the columns are {', '.join(table.column_names)}")
    if partition_by and set(partition_by) == set(table.column_names):
        raise ValueError("`partition_by` has all columns, and a Parquet file without any holds no rows; leave one out")
    if not partition_by:
        # A table with no rows gets one file, so that its readers find its columns.
        if table.num_rows or attempt.index == 0:
            pq.write_table(table, attempt.output_folder / f"{name}.parquet", compression=compression)
    elif table.num_rows:
        pq.write_to_dataset(
            table,
            attempt.output_folder,
            partition_cols=partition_by,
            basename_template=name + "-{i}.parquet",
            compression=compression,
            max_partitions=table.num_rows,
            # On one thread the rows keep their order, so a rerun gives the same files.
            use_threads=False,
        )
