"""Sorts and word counts on one machine, from a file to files."""

import hashlib
import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path

import duckdb

from .inputs import random_lines, zipf_words
from .race import Run, race, report
from .tools import JOBS, SCRATCH, SPARK, build, call, jar, launcher, sorted_lines, spark_locally, timed

OUTPUT = SCRATCH / "output"
LINES = "read_csv($input, columns = {line: 'text'}, header = false, auto_detect = false, quote = '', escape = '')"
SORT = f"select line from {LINES} order by line"
PARALLELISMS = [2, 3, 4, 8, 16, 32, 64, 128, 256]


def with_duckdb(query: str, file: Path) -> tuple[float, str]:
    """It is loaded already, so its start is not timed."""
    OUTPUT.mkdir()
    began = time.perf_counter()
    with duckdb.connect(config={"threads": 2, "temp_directory": str(SCRATCH / "duckdb")}) as database:
        copy = f"copy ({query}) to $output (header false, quote '', delimiter '\t')"
        database.execute(copy, {"input": str(file), "output": str(OUTPUT / "part-0")})
    return time.perf_counter() - began, ""


def with_gnu_sort(file: Path) -> tuple[float, str]:
    OUTPUT.mkdir()
    return timed("sort", "--parallel=2", "--buffer-size=8G", f"--output={OUTPUT}/part-0", file)


def settle(file: Path) -> None:
    """Everyone starts with the input in memory, and with nothing left to write."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    os.sync()
    call("cp", "--reflink=never", file, os.devnull)


def in_order(run: tuple[float, str], output: Path = OUTPUT) -> Run:
    hasher = hashlib.sha256()
    for part in sorted(output.glob("part-*")):
        with open(part, "rb") as content:
            while chunk := content.read(1 << 20):
                hasher.update(chunk)
    return Run(run[0], hasher.hexdigest())


def in_any_order(run: tuple[float, str]) -> Run:
    return Run(run[0], sorted_lines("".join(part.read_text() for part in OUTPUT.glob("part-*"))))


def our_sort(file: Path, *flags: str) -> tuple[float, str]:
    return launcher(*flags, JOBS / "sort.yaml", "--input", file, "--output", OUTPUT)


def sort(rounds: int) -> None:
    file, spark_jar = random_lines(), jar("SparkJobs", SPARK / "jars")
    contenders = {
        "launcher": lambda: in_order(our_sort(file)),
        "one task": lambda: in_order(our_sort(file, "-p1")),
        "GNU sort": lambda: in_order(with_gnu_sort(file)),
        "DuckDB": lambda: in_order(with_duckdb(SORT, file)),
        "Spark": lambda: in_order(spark_locally(spark_jar, "sort", file, OUTPUT)),
    }
    times = race(contenders, rounds, partial(settle, file))
    for peer, at_most in [("DuckDB", 0.6), ("GNU sort", 1 / 2), ("Spark", None)]:
        report("Sort of 1 GiB", times["launcher"], peer, times[peer], at_most)
    report("The same in one task", times["one task"], "DuckDB", times["DuckDB"])


def sort_sizes(rounds: int) -> None:
    small, large = random_lines(), random_lines(10)

    def with_tasks(tasks: int) -> Run:
        return in_order(our_sort(small, f"-p{tasks}"))

    times = race(
        {f"`-p {tasks}`": partial(with_tasks, tasks) for tasks in PARALLELISMS}, rounds, partial(settle, small)
    )
    best, *_, worst = sorted(times, key=times.__getitem__)
    report(
        f"Sort of 1 GiB with the worst `-p` from 2 to 256, {worst}", times[worst], f"The best, {best}", times[best], 1.3
    )

    def ten_small() -> Run:
        seconds = 0.0
        for _ in range(10):
            settle(small)
            seconds += our_sort(small)[0]
        return Run(seconds)

    def one_large() -> Run:
        settle(large)
        seconds = our_sort(large)[0]
        check_sorted(large)
        return Run(seconds)

    # A round takes minutes.
    times = race({"large": one_large, "small": ten_small}, min(rounds, 3))
    report("Sort of 10 GiB", times["large"], "Ten sorts of 1 GiB", times["small"], 1.2)


def check_sorted(file: Path) -> None:
    """No peer sorts this file, so the output must be in order and have the same lines."""
    call("sh", "-c", 'cat "$0"/part-* | sort --check', OUTPUT)
    query = f"select count(*), sum(hash(line)) from {LINES}"
    summaries = {duckdb.execute(query, {"input": str(lines)}).fetchone() for lines in (file, OUTPUT / "part-*")}
    if len(summaries) != 1:
        sys.exit(f"the sort of {file} has lost, repeated or changed a line")


def words(rounds: int) -> None:
    file, spark_jar = zipf_words(), jar("SparkJobs", SPARK / "jars")
    query = f"select word, count(*) from (select unnest(string_split(line, ' ')) as word from {LINES}) group by word"
    contenders = {
        "launcher": lambda: in_any_order(launcher(build() / "examples/count-words", file, OUTPUT)),
        "DuckDB": lambda: in_any_order(with_duckdb(query, file)),
        "Spark": lambda: in_any_order(spark_locally(spark_jar, "words", file, OUTPUT)),
    }
    times = race(contenders, rounds, partial(settle, file))
    for peer, at_most in [("DuckDB", 1 / 2), ("Spark", 1 / 5)]:
        report("Word count of 1 GiB in Rust", times["launcher"], peer, times[peer], at_most)
