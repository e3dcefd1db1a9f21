"""A small job on Kubernetes, beside Spark, Flink and bare pods."""

import json
import random
import re
import shutil
import tempfile
import time
from pathlib import Path

from .lab import IMAGE, create, kubectl, lab
from .race import Run, race, report
from .tools import (
    BOOKS,
    JOBS,
    PEERS,
    QUICK_START,
    SCRATCH,
    SPARK,
    build,
    call,
    jar,
    launcher,
    megabytes,
    printed,
    quick_java,
    sorted_lines,
    spark_submit,
    timed,
    wait_until,
)

STOCK_IMAGE = "localhost/debian:lab"
PEER_IMAGE = "localhost/peers:lab"
JAVA_MODULES = "java.se,jdk.crypto.ec,jdk.incubator.vector,jdk.management,jdk.security.auth,jdk.unsupported,jdk.zipfs"


def run(rounds: int) -> None:
    flink_home = Path(call("tests/setup/flink-tools").strip()) / "home"
    # Both nodes see what is under /srv.
    with quick_java(), lab(), tempfile.TemporaryDirectory(dir="/srv") as folder:
        shared = Path(folder)
        shared.chmod(0o777)
        flink_files = {"flink": flink_home, "FlinkCount.jar": jar("FlinkCount", flink_home / "lib")}
        load_peers(flink_files | {"books": BOOKS}, QUICK_START)
        whole_jobs(rounds, flink_home, shared)
        detached(rounds, flink_home, shared)
        idle_memory(rounds)


def load_peers(files: dict[str, Path], java_options: str) -> None:
    """Makes the peers' account, and their image with Spark and with `files` under /opt. So they ship nothing."""
    kubectl("create", "serviceaccount", "peer")
    # `edit` would not let Flink own its pods.
    kubectl("create", "rolebinding", "peer", "--clusterrole=cluster-admin", "--serviceaccount=default:peer")
    call("tests/labs/k8s-lab", "debian", "libstdc++6,mawk,python3-pip")
    java = SCRATCH / "java"
    call("jlink", "--add-modules", JAVA_MODULES, "--output", java)
    # Both shorten a start: the classes are parsed already, and a Service's name is tried again as soon as it exists.
    call(java / "bin/java", "-Xshare:dump")
    with open(java / "conf/security/java.security", "a") as settings:
        settings.write("networkaddress.cache.negative.ttl=0\n")
    draft = call("buildah", "from", STOCK_IMAGE).strip()
    call("buildah", "copy", draft, PEERS / "spark-entrypoint", jar("SparkJobs", SPARK / "jars"), "/opt/")
    folders = {"java": java, "spark/bin": SPARK / "bin", "spark/jars": SPARK / "jars"}
    for place, source in (folders | files).items():
        call("buildah", "copy", draft, source, f"/opt/{place}")
    variables = [
        "--env=SPARK_HOME=/opt/spark",
        "--env=FLINK_HOME=/opt/flink",
        f"--env=JAVA_TOOL_OPTIONS={java_options}",
    ]
    variables += ["--env=PATH=/opt/flink/bin:/opt/java/bin:/usr/bin:/bin"]
    call("buildah", "config", *variables, '--entrypoint=["/opt/spark-entrypoint"]', draft)
    call("buildah", "commit", "--rm", draft, PEER_IMAGE)
    call("tests/labs/k8s-lab", "load", PEER_IMAGE)


def settle() -> None:
    kubectl("delete", "jobs,deployments,pods", "--all", "--grace-period=1")
    rest()


def rest() -> None:
    wait_until("the pods to go", lambda: not kubectl("get", "pods", "-o", "name"), 0.5)
    call("sync")
    # A node goes on cleaning up after its pods are gone from the API.
    # A kubelet looks at its pods once a second, so a fixed pause would start each run at the same point of that.
    time.sleep(3 + random.random())


def bare_pod() -> Run:
    seconds = timed("kubectl", "run", "bare", "--restart=Never", f"--image={STOCK_IMAGE}", "--", "true")[0]
    return Run(seconds + timed("kubectl", "wait", "pod/bare", "--for=jsonpath={.status.phase}=Succeeded")[0])


def ours(job: str, *flags: str) -> tuple[float, str]:
    return launcher("-t", "k8s-per-job", f"-Dkubernetes.launcher.image.ref={IMAGE}", *flags, JOBS / job)


def spark(*arguments: str, waits: bool = True, more_options: dict[str, str] | None = None) -> float:
    server = kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")
    options = {
        "master": f"k8s://{server}",
        "submit.deployMode": "cluster",
        "executor.instances": "2",
        "kubernetes.container.image": PEER_IMAGE,
        "kubernetes.authenticate.driver.serviceAccountName": "peer",
        "kubernetes.driver.pod.name": "driver",
        "kubernetes.submission.waitAppCompletion": str(waits),
        "kubernetes.allocation.batch.delay": "200ms",
        "kubernetes.report.interval": "100ms",
        "scheduler.minRegisteredResourcesRatio": "0",
        "log.level": "WARN",
    }
    return spark_submit(
        "--class", "SparkJobs", "local:///opt/SparkJobs.jar", *arguments, **options, **more_options or {}
    )[0]


def mounting(shared: Path, container: dict[str, object]) -> dict[str, object]:
    return {
        "containers": [container | {"volumeMounts": [{"name": "shared", "mountPath": str(shared)}]}],
        "volumes": [{"name": "shared", "hostPath": {"path": str(shared)}}],
    }


def submit_flink(home: Path, shared: Path) -> float:
    template = SCRATCH / "flink-pod.json"
    spec = mounting(shared, {"name": "flink-main-container"})
    template.write_text(json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "flink"}, "spec": spec}))
    shutil.rmtree(shared / "counts", ignore_errors=True)
    options = {
        "parallelism.default": "2",
        "cluster.registration.error-delay": "200ms",
        "kubernetes.jobmanager.cpu.limit-factor": "2",
        "kubernetes.taskmanager.cpu.limit-factor": "2",
        "kubernetes.cluster-id": "flink",
        "kubernetes.container.image.ref": PEER_IMAGE,
        "kubernetes.entry.path": "/usr/bin/env",
        "kubernetes.service-account": "peer",
        "kubernetes.pod-template-file.default": template,
    }
    flags = ["-t", "kubernetes-application", *(f"-D{key}={value}" for key, value in options.items())]
    return timed(home / "bin/flink", "run", *flags, "local:///opt/FlinkCount.jar", "/opt/books", shared / "counts")[0]


def whole_jobs(rounds: int, flink_home: Path, shared: Path) -> None:
    def with_launcher(*flags: str) -> Run:
        return printed(ours("count.yaml", *flags))

    def with_spark() -> Run:
        seconds = spark("count", "/opt/books")
        return Run(seconds, sorted(re.findall(r"^\S+\t\d+$", kubectl("logs", "driver"), re.MULTILINE)))

    def with_flink() -> Run:
        """Its client does not wait, so the end is when the job has removed its Deployment."""
        seconds = submit_flink(flink_home, shared)
        seconds += timed("kubectl", "wait", "deployment/flink", "--for=delete", "--timeout=300s")[0]
        return Run(seconds, sorted_lines("".join(part.read_text() for part in shared.glob("counts/*/part-*"))))

    def three_pods() -> Run:
        """Until each has run the binary. A file tells that sooner than the API does."""
        marks = [shared / f"pod-{number}" for number in range(3)]
        pods: list[dict[str, object]] = []
        for mark in marks:
            mark.unlink(missing_ok=True)
            command = ["sh", "-c", 'launcher --version && touch "$0"', str(mark)]
            spec = mounting(shared, {"name": "pod", "image": IMAGE, "command": command}) | {"restartPolicy": "Never"}
            pods.append({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": mark.name}, "spec": spec})
        began = time.perf_counter()
        create(pods)
        wait_until("three pods", lambda: all(mark.exists() for mark in marks), 0.005)
        return Run(time.perf_counter() - began)

    contenders = {
        "stock image": lambda: with_launcher(f"-Dkubernetes.container.image.ref={STOCK_IMAGE}"),
        "One bare pod": bare_pod,
        "own image": with_launcher,
        "Three pods running": three_pods,
        "Spark": with_spark,
        "Flink": with_flink,
    }
    times = race(contenders, rounds, settle)
    for peer, at_most in [("Spark", 1 / 10), ("Flink", None), ("One bare pod", 0.8)]:
        report("Two-stage job on Kubernetes, stock image", times["stock image"], peer, times[peer], at_most)
    peer = "Three pods running"
    report("The same in the launcher's image", times["own image"], peer, times[peer], 1.5)


def detached(rounds: int, flink_home: Path, shared: Path) -> None:
    contenders = {
        "launcher": lambda: Run(ours("count.yaml", "--detached")[0]),
        "`kubectl create`": lambda: Run(
            timed("kubectl", "create", "job", "plain", f"--image={IMAGE}", "--dry-run=server")[0]
        ),
        "Spark": lambda: Run(spark("count", "/opt/books", waits=False)),
        "Flink": lambda: Run(submit_flink(flink_home, shared)),
    }
    times = race(contenders, rounds, settle)
    for peer, at_most in [("`kubectl create`", 3), ("Spark", None), ("Flink", None)]:
        report("Detached submit", times["launcher"], peer, times[peer], at_most)


def idle_memory(rounds: int) -> None:
    def with_launcher(component: str) -> Run:
        job = ours("idle.yaml", "--detached")[1].split()[-1]
        wait_until("the task", lambda: '"running": 1' in call(build() / "launcher", "status", job, "-o", "json"), 0.5)
        time.sleep(3)
        pod = kubectl("get", "pods", "-o", "name", "-l", f"app.kubernetes.io/component={component}").strip()
        return Run(megabytes(kubectl("exec", pod, "--", "cat", "/proc/1/status"), "VmRSS"))

    def with_spark() -> Run:
        spark("idle")
        return Run(megabytes(kubectl("logs", "driver"), "VmRSS"))

    contenders = {
        "JobManager": lambda: with_launcher("jobmanager"),
        "TaskManager": lambda: with_launcher("taskmanager"),
        "Spark": with_spark,
    }
    # Memory hardly varies.
    sizes = race(contenders, min(rounds, 3), settle)
    for process in ["JobManager", "TaskManager"]:
        report(f"Memory of an idle {process}", sizes[process], "Spark's driver", sizes["Spark"], 1 / 10, "MB")
