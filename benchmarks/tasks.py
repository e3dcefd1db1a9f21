"""What a job and a task cost on one machine, when they do next to nothing."""

import os

from .race import Run, race, report
from .tools import BOOKS, JOBS, SPARK, build, jar, launcher, printed, quick_java, spark_locally, timed

TASKS = 10_000


def run(rounds: int) -> None:
    spark_jar = jar("SparkJobs", SPARK / "jars")
    numbers = "".join(f"{task}\n" for task in range(TASKS))

    def warm_spark() -> Run:
        seconds, count = spark_locally(spark_jar, "tasks", str(TASKS))[1].split()
        return Run(float(seconds), [count])

    small = {
        "launcher": lambda: printed(launcher(JOBS / "count.yaml")),
        "Spark": lambda: printed(spark_locally(spark_jar, "count", BOOKS)),
    }
    with quick_java():
        times = race(small, rounds, os.sync)
    report("Two-stage job, no cluster", times["launcher"], "Spark", times["Spark"], 1 / 50)

    commands = {
        "launcher, sh": lambda: printed(launcher(JOBS / "commands.yaml")),
        "xargs, sh": lambda: printed(timed("xargs", "-P2", "-n1", "sh", "-c", "echo $0", stdin=numbers)),
        "launcher, bash": lambda: printed(launcher(JOBS / "scripts.yaml")),
        "xargs, bash": lambda: printed(timed("xargs", "-P2", "-n1", "bash", "-c", "echo $0", stdin=numbers)),
    }
    times = race(commands, rounds, os.sync)
    report("10,000 command tasks", times["launcher, sh"], "`xargs -P2 sh`", times["xargs, sh"], 1.1)
    report("The same as scripts", times["launcher, bash"], "`xargs -P2 bash`", times["xargs, bash"], 1.1)

    empty = {
        "launcher": lambda: printed(launcher(build() / "examples/empty-tasks", str(TASKS))),
        "Spark": warm_spark,
    }
    times = race(empty, rounds, os.sync)
    report("10,000 empty SDK tasks", times["launcher"], "Spark, warm", times["Spark"], 1 / 12)
