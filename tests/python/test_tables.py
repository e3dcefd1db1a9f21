"""Tables, against pyarrow and DuckDB in one process."""

import datetime as dt
import json
import random
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import launcher
from launcher.tables.hashing import partition_numbers

SMALL_SPLITS = {"config": {"read.split-size": "4k"}}


def saved(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name, row_group_size=100)
    return launcher.read_parquet(name)


def rows(table):
    return sorted(zip(*table.to_pydict().values(), strict=True), key=repr)


def join(left, right):
    return duckdb.sql('select k, a, b from "left" join "right" using (k)')


def test_each_row_group_is_read_once_and_only_the_wanted_columns_are_fetched():
    generator = random.Random(1)
    saved("t.parquet", n=range(3000), wide=[generator.randbytes(3000) for _ in range(3000)])
    table = launcher.read_parquet("t.parquet", columns=["n"])
    assert table.collect(id="j", config={"read.split-size": "1m"}).to_pydict() == {"n": list(range(3000))}
    assert launcher.Job("j").status().stages[0].tasks.total == 9
    usage = json.loads(Path("../state/jobs/j/record.json").read_text())["usage"][0]
    assert 0 < usage["bytesIn"] < Path("t.parquet").stat().st_size / 3
    assert table.parallelism(4).count() == 3000


def test_folders_are_columns_whose_types_follow_from_all_files():
    saved("t/year=2025/zip=12345/day=2026-01-31/a.parquet", n=[1])
    saved("t/year=2026/zip=01234/day=__HIVE_DEFAULT_PARTITION__/a.parquet", n=[2])
    assert rows(launcher.read_parquet("t").collect()) == [
        (1, 2025, "12345", dt.date(2026, 1, 31)),
        (2, 2026, "01234", None),
    ]
    only_year = launcher.read_parquet("t/year=2026", columns=["year"], types={"year": pa.string()})
    assert only_year.collect().to_pydict() == {"year": ["2026"]}


def test_a_bad_file_or_column_is_named(user):
    saved("t/a.parquet", n=[1])
    with pytest.raises(ValueError, match="a.parquet has no column `m`; it has n"):
        launcher.read_parquet("t", columns=["m"]).retries(0).collect()
    user.write("t/b.parquet", "not Parquet")
    with pytest.raises(ValueError, match="cannot read .*b.parquet as Parquet"):
        launcher.read_parquet("t").retries(0).collect()


@pytest.mark.parametrize("seed", range(3))
def test_a_join_of_matching_partitions_equals_duckdb_s(seed):
    generator = random.Random(seed)
    left_type, right_type, make = [
        (pa.int16(), pa.float64(), int),
        (pa.string(), pa.dictionary(pa.int32(), pa.string()), str),
        (pa.decimal128(9, 1), pa.decimal128(20, 4), lambda n: Decimal(n) / 10),
    ][seed]

    def keys(count, data_type):
        return pa.array([None, *(make(generator.randint(-40, 40)) for _ in range(count - 1))], data_type)

    left = saved("left.parquet", k=keys(2000, left_type), a=range(2000))
    right = saved("right.parquet", k=keys(30, right_type), b=range(30))
    expected = rows(pa.table(join(pq.read_table("left.parquet"), pq.read_table("right.parquet"))))
    assert len(expected) > 100
    assert (
        rows(left.repartition(by="k").map_partitions(join, right.repartition(by="k")).collect(**SMALL_SPLITS))
        == expected
    )
    assert rows(left.map_partitions(join, right.broadcast()).collect(**SMALL_SPLITS)) == expected


def test_equal_keys_fall_to_one_partition_and_the_others_spread_evenly():
    def numbers(values, data_type):
        return partition_numbers([pa.chunked_array([pa.array(values, data_type)])], 7).to_pylist()

    days = [dt.datetime(1960 + year, 1, 1) for year in range(50)]
    expected = numbers([day.date() for day in days], pa.date32())
    assert all(numbers(days, pa.timestamp(unit)) == expected for unit in ("s", "ms", "us", "ns"))
    assert numbers([0.0, -0.0, None], pa.float32()) == numbers([0, 0, None], pa.uint8())
    for values in (range(7000), range(0, 7000 << 20, 1 << 20), [str(n) for n in range(7000)]):
        partitions = numbers(values, None)
        assert all(850 < partitions.count(number) < 1150 for number in range(7))


def test_partitions_that_cannot_match_are_refused():
    numbers, texts = (
        saved("numbers.parquet", k=range(99), a=range(99)),
        saved("texts.parquet", k=list("123456789"), b=range(9)),
    )
    with pytest.raises(ValueError, match="do not match"):
        numbers.map_partitions(join, texts)
    with pytest.raises(ValueError, match="do not match"):
        numbers.repartition(2, by="k").map_partitions(join, texts.repartition(3, by="k"))
    with pytest.raises(TypeError, match="would not meet"):
        numbers.repartition(by="k").map_partitions(join, texts.repartition(by="k")).collect()


def test_a_function_can_return_any_library_s_table_even_for_an_empty_partition():
    table = saved("t.parquet", k=["a", "b", "a"], n=[1, 2, 3]).repartition(8, by="k")
    functions = [
        lambda part: polars.from_arrow(part).group_by("k").agg(polars.col("n").sum()),
        lambda part: pandas.DataFrame(part.to_pydict()).groupby("k", as_index=False).sum().iloc[::-1],
    ]
    for function in functions:
        assert rows(table.map_partitions(function).repartition(2, by="k").collect()) == [("a", 4), ("b", 2)]
    with pytest.raises(TypeError, match="has returned a NoneType"):
        table.map_partitions(lambda _: None).retries(0).collect()


def test_rows_without_keys_are_dealt_out_evenly():
    sizes = saved("t.parquet", n=range(1000)).repartition(3).map_partitions(lambda part: {"rows": [part.num_rows]})
    assert sorted(sizes.collect()["rows"].to_pylist()) == [333, 333, 334]


def test_a_rerun_replaces_only_its_partitions():
    def write(days, values):
        saved("in.parquet", day=days, n=values).write_parquet("out", partition_by="day", replace="partitions")

    write(["a/b", "x=y z", None, ""], [1, 2, 3, 4])
    write(["a/b", "é"], [5, 6])
    expected = [(2, "x=y z"), (3, None), (4, ""), (5, "a/b"), (6, "é")]
    assert rows(launcher.read_parquet("out").collect()) == expected
    assert duckdb.sql("select n, day from 'out/**/*.parquet' order by n").fetchall() == expected


def test_a_table_with_no_rows_keeps_its_columns():
    saved("in.parquet", n=[1]).map_partitions(lambda part: part.slice(0, 0)).repartition(by="n").write_parquet("out")
    assert launcher.read_parquet("out").collect().schema == pa.schema({"n": pa.int64()})


def test_a_csv_column_has_one_type_in_all_splits(user):
    lines = [f'{n},{n},{n},{n},2026-01-31,"a\n{n}",' for n in range(1000)] + ["7,0.5,007,12345678901234567890,,b,"]
    user.write("t.csv", "count,share,zip,id,day,note,empty\n" + "\n".join(lines))
    table = launcher.read_csv("t.csv").collect(**SMALL_SPLITS)
    assert [str(field.type) for field in table.schema] == [
        "int64",
        "double",
        "string",
        "string",
        "date32[day]",
        "string",
        "string",
    ]
    assert table.num_rows == 1001
    assert [tuple(row.values()) for row in table.slice(999).to_pylist()] == [
        (999, 999.0, "999", "999", dt.date(2026, 1, 31), "a\n999", None),
        (7, 0.5, "007", "12345678901234567890", None, "b", None),
    ]


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf"n";"a,b,c"\r\n"1";"\xc3\xa9"\r\n\r\n',
        b'sep=;\n\nn;"a,b,c"\n1;\xc3\xa9',
        'n\t"a,b,c"\r\n1\té\r\n'.encode("utf-16"),
        b'n|"a,b,c"\r1|\xc3\xa9\r',
        b'n,"a,b,c"\n  \n1,\xc3\xa9\n',
    ],
)
def test_a_csv_file_is_read_as_people_save_it(user, content):
    user.write("t.csv", content)
    assert launcher.read_csv("t.csv").collect().to_pydict() == {"n": [1], "a,b,c": ["é"]}


@pytest.mark.parametrize("title", ["Sales in May", "Sales in May,,"])
def test_a_title_above_a_csv_file_s_header_is_named(user, title):
    user.write("t.csv", f"{title}\na,b,c\n1,2,3\n")
    with pytest.raises(ValueError, match="no title above it"):
        launcher.read_csv("t.csv").collect()


def test_a_csv_file_s_encoding_and_types_can_be_given(user):
    user.write("t.csv", b"n,name\nNA,caf\xe9\n")
    with pytest.raises(ValueError, match="encoding="):
        launcher.read_csv("t.csv").collect()
    table = launcher.read_csv("t.csv", columns=["n"], types={"n": pa.int8()}, encoding="cp1252", nulls=["NA"])
    assert table.collect(id="j") == pa.table({"n": pa.array([None], pa.int8())})
    assert len(launcher.Job("j").status().stages) == 1


def test_keys_of_different_kinds_are_refused_even_if_their_rows_share_no_partition():
    number, text = saved("n.parquet", k=[1], a=[1]), saved("t.parquet", k=["1"], b=[1])
    with pytest.raises(TypeError, match="would not meet"):
        number.repartition(16, by="k").map_partitions(lambda left, _: left, text.repartition(16, by="k")).collect()


def test_what_pandas_keeps_in_an_index_or_a_note_is_not_lost():
    frame = pandas.DataFrame({"big": pandas.array([2**60 + 1, None] * 500, "Int64")}, pandas.RangeIndex(5, 1005))
    frame.rename_axis("id").to_parquet("t.parquet", row_group_size=50)
    table = launcher.read_parquet("t.parquet")
    through_pandas = table.repartition(2, by="id").map_partitions(lambda part: part.to_pandas().dropna())
    assert rows(through_pandas.collect(**SMALL_SPLITS)) == sorted(((2**60 + 1, n) for n in range(5, 1005, 2)), key=repr)
    named = table.map_partitions(lambda _: pandas.DataFrame({"n": [7]}, pandas.RangeIndex(3, 4, name="k")))
    assert named.collect().to_pydict() == {"n": [7], "k": [3]}
    with pytest.raises(TypeError, match="reset_index"):
        table.map_partitions(lambda part: part.to_pandas().describe()).retries(0).collect()


def test_files_can_store_one_column_with_and_without_a_dictionary():
    saved("t/a.parquet", k=pa.array(["a"]).dictionary_encode())
    saved("t/b.parquet", k=["b"])
    assert launcher.read_parquet("t").collect().to_pydict() == {"k": ["a", "b"]}


def test_a_write_that_would_keep_no_column_in_its_files_is_refused():
    with pytest.raises(ValueError, match="has all columns"):
        saved("t.parquet", k=[1, 1]).retries(0).write_parquet("out", partition_by="k")


def test_a_csv_table_goes_past_bad_files_and_absent_ones(user):
    user.write("t/a.csv", b"n,phone\n\xff,\n")
    user.write("t/b.csv", "n,phone\nNA,+4930\n1,\n")
    table = launcher.read_csv(["t", "absent/*"], nulls=["NA"]).optional().retries(0).tolerate(1)
    assert rows(table.repartition(2).collect()) == [(1, None), (None, "+4930")]
