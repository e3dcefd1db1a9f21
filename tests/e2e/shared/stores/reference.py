"""Compares an example's output with what one process makes of its input: reference.py EXAMPLE INPUT OUTPUT"""

import csv
import gzip
import io
import json
import struct
import subprocess
import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path


def part_lines(output, read=Path.read_bytes):
    return sorted(line for part in output.glob("part-*") for line in read(part).decode().splitlines())


def visits(data, output):
    times = defaultdict(list)
    for log in data.glob("logs/*.gz"):
        for line in gzip.decompress(log.read_bytes()).splitlines():
            _, _, user, time, zone = line.decode("latin-1").split()[:5]
            times[user].append(datetime.strptime(time + zone, "[%d/%b/%Y:%H:%M:%S%z]").timestamp())
    expected = []
    for row in list(csv.reader((data / "users.csv").read_text("utf-8").splitlines()))[1:]:
        own = sorted(times[row[0]])
        starts = [time for n, time in enumerate(own) if n == 0 or time - own[n - 1] > 1800]
        expected += [[*row, str(len(starts))]] if own else []
    return sorted(expected), sorted(csv.reader(part_lines(output, lambda part: gzip.decompress(part.read_bytes()))))


def sales(data, output):
    import duckdb

    orders = duckdb.read_parquet(f"{data}/*.parquet").aggregate("store, product, count(*), sum(amount)")
    return sorted(orders.fetchall()), sorted(duckdb.read_parquet(f"{output}/[!_]*").fetchall())


def activity(data, output):
    """Checks the days that the table has, with both pyarrow and DuckDB."""
    import duckdb
    import pyarrow.parquet

    customers = {}
    for export in data.glob("customers/*.csv"):
        content = export.read_bytes()
        text = content.decode("utf-16" if content.startswith(b"\xff\xfe") else "utf-8-sig")
        customers |= {row[0]: row[1:] for row in csv.reader(io.StringIO(text, newline=""), delimiter=";")}
    expected = []
    for day in output.glob("day=*"):
        for file in (data / "events" / day.name).glob("*.gz"):
            for event in map(json.loads, gzip.decompress(file.read_bytes()).splitlines()):
                name, address = customers.get(event["customer"], [None, None])
                expected.append((day.name[4:], event["event"], event["customer"], event["cents"], name, address))
    columns = ["event", "customer", "cents", "name", "address"]
    table = duckdb.read_parquet(f"{output}/**/*.parquet", hive_partitioning=True)
    by_duckdb = table.select(f"day::TEXT, {', '.join(columns)}").fetchall()
    by_arrow = [tuple(row.values()) for row in pyarrow.parquet.read_table(output).select(["day", *columns]).to_pylist()]
    return 2 * sorted(expected), sorted(by_duckdb) + sorted(by_arrow)


def audio(data, output):
    lines, files = [], {}
    for path in data.rglob("*.wav"):
        name, content = path.relative_to(data), path.read_bytes()
        samples = [sample for (sample,) in struct.iter_unpack("<h", content[44:])]
        peak = max(abs(sample) for sample in samples)
        lines.append(f"{name}\t{peak}")
        files[name] = content[:44] + b"".join(struct.pack("<h", sample * 30_000 // peak) for sample in samples)
    written = [(path.relative_to(output), path.read_bytes()) for path in output.rglob("*.wav")]
    return sorted(lines) + sorted(files.items()), part_lines(output) + sorted(written)


def streaming(data, output):
    scripts = Path(__file__).parents[4] / "examples/streaming"
    pipeline = ["sh", "-c", 'cat "$@" | ./mapper.py | LC_ALL=C sort | ./reducer.py', "sh", *data.iterdir()]
    return sorted(subprocess.check_output(pipeline, cwd=scripts, text=True).splitlines()), part_lines(output)


expected, actual = globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
assert len(expected) > 20, expected
for wanted, got in zip(expected, actual, strict=True):
    assert wanted == got, f"{got!r:.200} should be {wanted!r:.200}"
