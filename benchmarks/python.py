"""The Python package beside Ray, Dask, PySpark and DuckDB, each from its process's start and with default settings."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

from .data import OUTPUT, in_any_order, settle
from .inputs import zipf_words
from .kubernetes import bare_pod, rest
from .lab import lab
from .race import Run, race, report
from .tools import HOME, JOBS, PEERS, ROOT, SCRATCH, build, call, timed
from .upload import empty_namespace

EXAMPLES = ROOT / "examples/python"
WORD_COUNT_BYTES = 256 << 20


def python(script: Path, *arguments: str | Path) -> tuple[float, str]:
    os.environ.update(PYTHONPATH=str(ROOT / "python"), PYSPARK_PYTHON=sys.executable, RAY_USAGE_STATS_ENABLED="0")
    return timed("env", f"PATH={build()}:{os.environ['PATH']}", sys.executable, script, *arguments)


def calls(tool: str, count: int) -> Run:
    return Run(*python(PEERS / "python_calls.py", tool, str(count)))


def run(rounds: int) -> None:
    times = race({tool: partial(calls, tool, 1) for tool in ("launcher", "ray")}, rounds, os.sync)
    report("One call, no cluster", times["launcher"], "Ray", times["ray"], 0.1)

    times = race({tool: partial(calls, tool, 10_000) for tool in ("launcher", "ray", "pool")}, rounds, os.sync)
    report("10,000 calls", times["launcher"], "Ray", times["ray"], 0.1)
    report("10,000 calls", times["launcher"], "`ProcessPoolExecutor`", times["pool"], 1)

    count_words(rounds)
    for query in "135":
        run_query(query, rounds)


def count_words(rounds: int) -> None:
    file = SCRATCH / "words.txt"
    with open(zipf_words(), "rb") as words:
        file.write_bytes(words.read(WORD_COUNT_BYTES) + words.readline())

    def count(script: Path, *tool: str) -> Run:
        return in_any_order(python(script, *tool, file, OUTPUT))

    contenders = {tool: partial(count, PEERS / "python_words.py", tool) for tool in ("launcher", "PySpark", "Dask")}
    times = race({"example": partial(count, EXAMPLES / "wordcount.py"), **contenders}, rounds, partial(settle, file))
    for work, ours in [("Word count of 256 MiB", "example"), ("The same with `reduce_by_key`", "launcher")]:
        report(work, times[ours], "PySpark's RDDs", times["PySpark"], 0.5)
        report(work, times[ours], "Dask's bags", times["Dask"], 0.5)


def run_query(query: str, rounds: int) -> None:
    tables = HOME / "tpch"
    if not tables.exists():
        generator = Path(sys.executable).with_name("tpchgen-cli")
        call(generator, "parquet", "--scale-factor", "1", "--output-dir", SCRATCH / "tpch")
        shutil.move(SCRATCH / "tpch", tables)

    def answer(script: Path, *arguments: str | Path) -> Run:
        seconds, rows = python(script, *arguments)
        # Spark rounds an average of decimals to six places.
        return Run(seconds, [f"{float(field):.4f}" if "." in field else field for field in rows.split()])

    text = JOBS / f"tpch/{query}.sql"
    contenders = {tool: partial(answer, PEERS / "python_tpch.py", tool, tables, text) for tool in ("PySpark", "DuckDB")}
    times = race({"launcher": partial(answer, EXAMPLES / "tpch.py", tables, query), **contenders}, rounds, os.sync)
    report(f"TPC-H query {query} at scale 1", times["launcher"], "PySpark", times["PySpark"], 1 / 3)
    report(f"TPC-H query {query} at scale 1", times["launcher"], "One DuckDB", times["DuckDB"])


def run_on_kubernetes(rounds: int) -> None:
    def first_call() -> Run:
        return calls("kubernetes", 1)

    def later_call() -> Run:
        first_call()
        rest()
        return first_call()

    with lab():
        call("tests/labs/k8s-lab", "debian", "libstdc++6,mawk,python3-pip")
        times = race({"first": first_call, "later": later_call, "bare": bare_pod}, rounds, empty_namespace)
    report("One call on Kubernetes, a namespace's first job", times["first"], "One bare pod", times["bare"], 2)
    report("A later one", times["later"], "One bare pod", times["bare"], 2)
