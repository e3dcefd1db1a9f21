"""A Kubernetes lab for the length of a benchmark."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .tools import call

IMAGE = "localhost/launcher:lab"


@contextmanager
def lab() -> Iterator[None]:
    call("tests/k8s-lab", "install")
    call("tests/k8s-lab", "up")
    try:
        variables = call("bash", "-c", 'eval "$(tests/k8s-lab env)"; echo "$PATH"; echo "$KUBECONFIG"')
        os.environ["PATH"], os.environ["KUBECONFIG"] = variables.splitlines()
        call("tests/build-image")
        yield
    finally:
        call("tests/k8s-lab", "down")


def kubectl(*words: str | Path) -> str:
    return call("kubectl", *words)


def create(objects: list[dict[str, object]], *flags: str) -> None:
    call("kubectl", "create", *flags, "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def plain_job(name: str, pods: int) -> dict[str, object]:
    resources = {"requests": {"cpu": "10m"}, "limits": {"memory": "64Mi"}}
    container = {"name": "hello", "image": IMAGE, "command": ["sh", "-c", "echo hello"], "resources": resources}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    spec = {"parallelism": pods, "completions": pods, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def wait_until(what: str, holds: Callable[[], object], pause: float, patience: float = 900) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(pause)
