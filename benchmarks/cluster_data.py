"""The sort and the word count on Kubernetes: on a shared volume beside DuckDB, and from S3 to S3 beside Spark."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from . import data
from .inputs import random_lines, zipf_words
from .kubernetes import load_peers, mounting, settle, spark
from .lab import HOST_ADDRESS, IMAGE, lab
from .race import Run, race, report
from .tools import HOME, JOBS, PEERS, SCRATCH, build, call, launcher, wait_until

TWO_TASK_MANAGERS = ["-t", "k8s-per-job", f"-Dkubernetes.launcher.image.ref={IMAGE}", "-Dtaskmanager.count=2"]
KEY_ID = "benchmark"
S3_JARS = ["analyticsaccelerator-s3-*", "bundle-*", "hadoop-aws-*", "spark-hadoop-cloud_*"]


def run(rounds: int) -> None:
    # Both nodes see what is under /srv.
    with lab(), tempfile.TemporaryDirectory(dir="/srv") as folder:
        shared = Path(folder)
        shared.chmod(0o777)
        on_a_volume(rounds, shared)
        load_peers({f"spark/jars/{jar.name}": jar for jar in s3_jars()}, "")
        with s3_server() as variables:
            in_a_bucket(rounds, variables)


def on_a_volume(rounds: int, shared: Path) -> None:
    file, output = Path(shutil.copy(random_lines(), shared)), shared / "output"
    template = SCRATCH / "pod.json"
    template.write_text(json.dumps({"apiVersion": "v1", "kind": "Pod", "spec": mounting(shared, {"name": "launcher"})}))

    def with_launcher() -> Run:
        flags = [*TWO_TASK_MANAGERS, f"-Dkubernetes.pod-template-file.default={template}"]
        return data.in_order(launcher(*flags, JOBS / "sort.yaml", "--input", file, "--output", output), output)

    def clear() -> None:
        shutil.rmtree(output, ignore_errors=True)
        data.settle(file)
        settle()

    contenders = {"launcher": with_launcher, "DuckDB": lambda: data.in_order(data.with_duckdb(data.SORT, file))}
    times = race(contenders, rounds, clear)
    report("Sort of 1 GiB on a shared volume", times["launcher"], "DuckDB on the machine", times["DuckDB"], 1)
    shutil.rmtree(output, ignore_errors=True)


def s3_jars() -> list[Path]:
    folder = HOME / "s3-jars"
    if not all(any(folder.glob(pattern)) for pattern in S3_JARS):
        copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        call("mvn", "--quiet", "--batch-mode", "--file", PEERS / "spark-s3.xml", f"-DoutputDirectory={folder}", copy)
    return [jar for pattern in S3_JARS for jar in folder.glob(pattern)]


def rclone(*words: str | Path) -> str:
    return call(Path(call("tests/setup/store-tools").strip()) / "bin/rclone", "--config", os.devnull, *words)


@contextmanager
def s3_server() -> Iterator[dict[str, str]]:
    """Runs MinIO where the pods reach it. Yields the variables that lead to it."""
    with socket.create_server((HOST_ADDRESS, 0)) as free:
        address = f"{HOST_ADDRESS}:{free.getsockname()[1]}"
    secret = secrets.token_hex(16)
    remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": f"http://{address}"}
    remote |= {"ACCESS_KEY_ID": KEY_ID, "SECRET_ACCESS_KEY": secret}
    os.environ.update({f"RCLONE_CONFIG_S3_{name}": value for name, value in remote.items()})
    minio = Path(call("tests/setup/store-tools").strip()) / "bin/minio"
    settings = {"HOME": str(SCRATCH), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    settings |= {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": secret}
    words: list[str | Path] = [minio, "server", "--quiet", "--address", address, SCRATCH / "minio"]
    with subprocess.Popen(words, env=settings, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until("MinIO", (SCRATCH / "minio/.minio.sys/format.json").exists, 0.2, 60)
            rclone("mkdir", "s3:data")
            yield {
                "AWS_ENDPOINT_URL": f"http://{address}",
                "AWS_ACCESS_KEY_ID": KEY_ID,
                "AWS_SECRET_ACCESS_KEY": secret,
            }
        finally:
            server.terminate()


def in_a_bucket(rounds: int, variables: dict[str, str]) -> None:
    flags = [
        *TWO_TASK_MANAGERS,
        *(f"-Dcontainerized.taskmanager.env.{name}={value}" for name, value in variables.items()),
    ]
    options = {
        "executor.memory": "4g",
        "hadoop.fs.s3a.endpoint": variables["AWS_ENDPOINT_URL"],
        "hadoop.fs.s3a.endpoint.region": "us-east-1",
        "hadoop.fs.s3a.access.key": variables["AWS_ACCESS_KEY_ID"],
        "hadoop.fs.s3a.secret.key": variables["AWS_SECRET_ACCESS_KEY"],
        "hadoop.fs.s3a.path.style.access": "true",
        # This committer completes uploads in place, and so copies nothing.
        "hadoop.fs.s3a.committer.name": "magic",
        "sql.sources.commitProtocolClass": "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol",
        "hadoop.fs.s3a.fast.upload.buffer": "bytebuffer",
    }

    def downloaded(result: Callable[[tuple[float, str]], Run], work: Callable[[], float]) -> Run:
        seconds = work()
        rclone("move", "s3:data/output", data.OUTPUT)
        return result((seconds, ""))

    def clear() -> None:
        shutil.rmtree(data.OUTPUT, ignore_errors=True)
        settle()

    def compare(title: str, job: str, file: Path, ours: list[str | Path], result: Callable[..., Run]) -> None:
        rclone("copyto", file, "s3:data/input.txt")
        places = ["s3a://data/input.txt", "s3a://data/output"]
        contenders = {
            "launcher": partial(downloaded, result, lambda: launcher(*flags, *ours)[0]),
            "Spark": partial(downloaded, result, lambda: spark(job, *places, more_options=options)),
        }
        times = race(contenders, rounds, clear)
        report(f"{title} of 1 GiB from S3 to S3", times["launcher"], "Spark", times["Spark"], 1 / 5)

    source, target = "s3://data/input.txt", "s3://data/output"
    compare("Sort", "sort", random_lines(), [JOBS / "sort.yaml", "--input", source, "--output", target], data.in_order)
    compare("Word count", "words", zipf_words(), [build() / "examples/count-words", source, target], data.in_any_order)
