"""The small job on YARN, from HDFS to HDFS, beside Spark in cluster mode."""

import os
import random
import shutil
import time
from itertools import count
from pathlib import Path

from .race import Run, race, report
from .tools import (
    BOOKS,
    JOBS,
    QUICK_START,
    SCRATCH,
    SPARK,
    build,
    call,
    jar,
    launcher,
    quick_java,
    sorted_lines,
    spark_submit,
    wait_until,
)

STATE = SCRATCH / "lab"


def settle() -> None:
    wait_until("the containers to go", lambda: not any(STATE.glob("data/nm?/nmPrivate/*/*/*.pid")), 0.5)
    # So that no contender always meets the NodeManagers' heartbeat at the same moment.
    time.sleep(3 + random.random())


def run(rounds: int) -> None:
    os.environ["YARN_LAB_STATE"] = str(STATE)
    spark_jar, outputs = jar("SparkJobs", SPARK / "jars"), (f"/counts-{number}" for number in count())
    java_home = str(Path(shutil.which("java") or "java").resolve().parent.parent)

    def written(seconds: float, output: str) -> Run:
        return Run(seconds, sorted_lines(call("tests/labs/yarn-lab", "hdfs", "-cat", f"{output}/part-*")))

    def with_launcher(*flags: str) -> Run:
        output = next(outputs)
        job: list[str | Path] = [JOBS / "count-to.yaml", f"--output=hdfs://{output}"]
        return written(launcher("-t", "yarn-per-job", *flags, *job)[0], output)

    def with_spark() -> Run:
        output = next(outputs)
        options = {
            "master": "yarn",
            "submit.deployMode": "cluster",
            "executor.instances": "2",
            "yarn.jars": f"local:{SPARK}/jars/*",
            "yarn.report.interval": "100ms",
            "scheduler.minRegisteredResourcesRatio": "0",
            "driver.extraJavaOptions": QUICK_START,
            "executor.extraJavaOptions": QUICK_START,
            "executorEnv.JAVA_HOME": java_home,
            "yarn.appMasterEnv.JAVA_HOME": java_home,
        }
        job = ["--class", "SparkJobs", f"local:{spark_jar}", "count-to", "hdfs:///books", f"hdfs://{output}"]
        return written(spark_submit(*job, **options)[0], output)

    try:
        os.environ["HADOOP_CONF_DIR"] = call("tests/labs/yarn-lab", "up").strip()
        call("tests/labs/yarn-lab", "hdfs", "-put", BOOKS, build() / "launcher", "/")
        contenders = {
            "Spark": with_spark,
            "uploading": with_launcher,
            "cached": lambda: with_launcher("-Dyarn.launcher.binary=hdfs:///launcher"),
        }
        with quick_java():
            times = race(contenders, rounds, settle)
    finally:
        os.environ.pop("HADOOP_CONF_DIR", None)
        call("tests/labs/yarn-lab", "down")
    report("Two-stage job on YARN", times["uploading"], "Spark", times["Spark"])
    report("The same with the binary on HDFS", times["cached"], "Spark", times["Spark"])
