"""A sort and a word count of 1 GiB on one machine, from a file to files."""

import base64
import hashlib
import os
import shutil
import string
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy

from .race import Run, race, report
from .tools import HOME, JOBS, SCRATCH, SPARK, build, jar, launcher, sorted_lines, spark_locally, timed

INPUT_BYTES = 1 << 30
VOCABULARY = 200_000
WORDS_PER_LINE = 12
OUTPUT = SCRATCH / "output"
LINES = "read_csv($input, columns = {line: 'text'}, header = false, auto_detect = false, quote = '', escape = '')"


def generated(name: str, next_lines: Callable[[], bytes]) -> Path:
    file = HOME / name
    if not file.exists():
        with open(SCRATCH / name, "wb") as draft:
            while draft.tell() < INPUT_BYTES:
                draft.write(next_lines())
        (SCRATCH / name).rename(file)
    return file


def random_lines() -> Path:
    random = numpy.random.default_rng(1)

    def next_lines() -> bytes:
        text = base64.b64encode(random.bytes(99 * 3_000))
        return b"".join(text[start : start + 99] + b"\n" for start in range(0, len(text), 99))

    return generated("lines.txt", next_lines)


def zipf_words() -> Path:
    random = numpy.random.default_rng(2)
    letters = list(string.ascii_lowercase)
    vocabulary = numpy.array(["".join(random.choice(letters, random.integers(3, 11))) for _ in range(VOCABULARY)], "O")
    weights = 1 / numpy.arange(1, VOCABULARY + 1)

    def next_lines() -> bytes:
        lines = random.choice(vocabulary, (10_000, WORDS_PER_LINE), p=weights / weights.sum())
        return "".join(" ".join(line) + "\n" for line in lines.tolist()).encode()

    return generated("words.txt", next_lines)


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
    digest([file])


def digest(files: list[Path]) -> str:
    hasher = hashlib.sha256()
    for file in files:
        with open(file, "rb") as content:
            while chunk := content.read(1 << 20):
                hasher.update(chunk)
    return hasher.hexdigest()


def sort(rounds: int) -> None:
    file, spark_jar = random_lines(), jar("SparkJobs", SPARK / "jars")

    def in_order(run: tuple[float, str]) -> Run:
        return Run(run[0], digest(sorted(OUTPUT.glob("part-*"))))

    contenders = {
        "launcher": lambda: in_order(launcher(JOBS / "sort.yaml", "--input", file, "--output", OUTPUT)),
        "GNU sort": lambda: in_order(with_gnu_sort(file)),
        "DuckDB": lambda: in_order(with_duckdb(f"select line from {LINES} order by line", file)),
        "Spark": lambda: in_order(spark_locally(spark_jar, "sort", file, OUTPUT)),
    }
    times = race(contenders, rounds, partial(settle, file))
    for peer, at_most in [("GNU sort", 1 / 2), ("DuckDB", 1), ("Spark", None)]:
        report("Sort of 1 GiB", times["launcher"], peer, times[peer], at_most)


def words(rounds: int) -> None:
    file, spark_jar = zipf_words(), jar("SparkJobs", SPARK / "jars")
    query = f"select word, count(*) from (select unnest(string_split(line, ' ')) as word from {LINES}) group by word"

    def in_any_order(run: tuple[float, str]) -> Run:
        return Run(run[0], sorted_lines("".join(part.read_text() for part in OUTPUT.glob("part-*"))))

    def with_launcher(program: str) -> Run:
        return in_any_order(launcher("-Dtaskmanager.count=2", "-p2", build() / "examples" / program, file, OUTPUT))

    contenders = {
        "launcher": lambda: with_launcher("count-words"),
        "mimalloc": lambda: with_launcher("count-words-mimalloc"),
        "DuckDB": lambda: in_any_order(with_duckdb(query, file)),
        "Spark": lambda: in_any_order(spark_locally(spark_jar, "words", file, OUTPUT)),
    }
    times = race(contenders, rounds, partial(settle, file))
    for work, ours in [("Word count of 1 GiB, SDK", "launcher"), ("The same with mimalloc", "mimalloc")]:
        for peer, at_most in [("Spark", 1 / 5), ("DuckDB", 1)]:
            report(work, times[ours], peer, times[peer], at_most)
