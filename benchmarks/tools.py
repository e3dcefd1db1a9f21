"""The programs that are measured, and how to call them."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from .race import Run

ROOT = Path(__file__).parent.parent
JOBS = ROOT / "benchmarks/jobs"
PEERS = ROOT / "benchmarks/peers"
BOOKS = ROOT / "examples/wordcount/books"
# Keeps the peers and the generated input from one run to the next.
HOME = Path(os.environ.get("BENCHMARK_HOME", ROOT / "target/benchmarks")).absolute()
SCRATCH = HOME / "scratch"
SPARK = Path(str(distribution("pyspark").locate_file("pyspark")))
PATIENCE_SECONDS = 3600
# A JVM that lives for seconds is better off without its optimising compiler.
QUICK_START = "-XX:TieredStopAtLevel=1"

# No configuration of the user's may change a result, or name a cluster.
os.environ.update(
    LAUNCHER_STATE_DIR=str(SCRATCH / "state"),
    LAUNCHER_CONF_DIR=str(SCRATCH),
    LC_ALL="C",
    SPARK_HOME=str(SPARK),
    SPARK_LOCAL_IP="127.0.0.1",
)


def call(*words: str | Path, stdin: str = "") -> str:
    """Returns the command's stdout. If it fails, so does the benchmark."""
    ended = subprocess.run(
        words, check=False, input=stdin, capture_output=True, text=True, cwd=ROOT, timeout=PATIENCE_SECONDS
    )
    if ended.returncode != 0:
        sys.exit(f"{ended.stderr[-4000:]}\nfailed with {ended.returncode}: {shlex.join(map(str, words))}")
    return ended.stdout


def timed(*words: str | Path, stdin: str = "") -> tuple[float, str]:
    began = time.perf_counter()
    stdout = call(*words, stdin=stdin)
    return time.perf_counter() - began, stdout


def sorted_lines(text: str) -> list[str]:
    return sorted(text.splitlines())


def printed(run: tuple[float, str]) -> Run:
    return Run(run[0], sorted_lines(run[1]))


def megabytes(status: str, field: str) -> float:
    """From a process's `status` in /proc."""
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def wait_until(what: str, holds: Callable[[], object], pause: float, patience: float = 900) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(pause)


@cache
def build() -> Path:
    """Returns the folder of the static release build, which is what the image holds."""
    print("Building", file=sys.stderr)
    return Path(call("tests/setup/build-release", "--bins", "--examples").strip())


def launcher(*words: str | Path) -> tuple[float, str]:
    return timed(build() / "launcher", "run", *words)


@contextmanager
def quick_java() -> Iterator[None]:
    os.environ["JAVA_TOOL_OPTIONS"] = QUICK_START
    try:
        yield
    finally:
        del os.environ["JAVA_TOOL_OPTIONS"]


def jar(source: str, libraries: Path) -> Path:
    classes, archive = SCRATCH / source, SCRATCH / f"{source}.jar"
    flags = ["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-classpath", f"{libraries}/*"]
    call("javac", *flags, "-d", classes, PEERS / f"{source}.java")
    call("jar", "--create", "--file", archive, "--main-class", source, "-C", classes, ".")
    return archive


def spark_submit(*words: str | Path, **options: str) -> tuple[float, str]:
    """Takes options without `spark.`."""
    settings = [word for key, value in options.items() for word in ("--conf", f"spark.{key}={value}")]
    return timed(SPARK / "bin/spark-submit", "--conf", "spark.ui.enabled=false", *settings, *words)


def spark_locally(archive: Path, *arguments: str | Path) -> tuple[float, str]:
    options = {"master": "local[2]", "driver.memory": "8g", "local.dir": str(SCRATCH), "log.level": "WARN"}
    return spark_submit(archive, *arguments, **options)
