"""Many small LauncherJobs at once, beside as many plain Jobs with as many pods."""

import time

from .lab import IMAGE, create, kubectl, lab
from .race import Run, race, report
from .tools import call, wait_until

JOBS = 100
VALUES = """
image: {repository: localhost/launcher, tag: lab}
config:
  kubernetes.jobmanager.cpu.amount: 10m
  kubernetes.taskmanager.cpu.amount: 10m
  jobmanager.memory.process.size: 64m
  taskmanager.memory.process.size: 64m
"""
COMPLETE = 'jsonpath={.items[*].status.conditions[?(@.type=="Complete")].status}'


def launcher_job(name: str) -> dict[str, object]:
    spec = {"job": {"stages": {"hello": {"run": "echo hello"}}}}
    return {"apiVersion": "launcher.dev/v1alpha1", "kind": "LauncherJob", "metadata": {"name": name}, "spec": spec}


def plain_job(name: str) -> dict[str, object]:
    resources = {"requests": {"cpu": "10m"}, "limits": {"memory": "64Mi"}}
    container = {"name": "hello", "image": IMAGE, "command": ["sh", "-c", "echo hello"], "resources": resources}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    spec = {"parallelism": 2, "completions": 2, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def complete(kind: str, objects: list[dict[str, object]]) -> Run:
    began = time.perf_counter()
    create(objects)
    wait_until(kind, lambda: kubectl("get", kind, "-o", COMPLETE).count("True") == JOBS, 2)
    return Run(time.perf_counter() - began)


def settle() -> None:
    kubectl("delete", "launcherjobs,jobs", "--all", "--wait=false")
    others = "--selector=app.kubernetes.io/name!=launcher-operator"
    wait_until("the pods to go", lambda: not kubectl("get", "pods", others, "-o", "name"), 2)
    time.sleep(20)


def run(rounds: int) -> None:
    names = [f"job-{number}" for number in range(JOBS)]
    with lab():
        call("helm", "install", "launcher", "charts/launcher-operator", "--wait", "--values", "-", stdin=VALUES)
        contenders = {
            "launcher": lambda: complete("launcherjobs", [launcher_job(name) for name in names]),
            "Plain Jobs": lambda: complete("jobs", [plain_job(name) for name in names]),
        }
        # A round takes minutes.
        times = race(contenders, min(rounds, 3), settle)
    report(f"{JOBS} LauncherJobs at once", times["launcher"], "Plain Jobs of two pods", times["Plain Jobs"], 1.2)
