"""A Kubernetes lab for the length of a benchmark."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .tools import build, call

IMAGE = "localhost/launcher:lab"
# The pods reach this machine here.
HOST_ADDRESS = "10.77.0.254"


@contextmanager
def lab() -> Iterator[None]:
    call("tests/labs/k8s-lab", "install")
    call("tests/labs/k8s-lab", "up")
    try:
        variables = call("bash", "-c", 'eval "$(tests/labs/k8s-lab env)"; echo "$PATH"; echo "$KUBECONFIG"')
        os.environ["PATH"], os.environ["KUBECONFIG"] = variables.splitlines()
        call("tests/setup/build-image", "--binary", build() / "launcher-static")
        yield
    finally:
        call("tests/labs/k8s-lab", "down")


def kubectl(*words: str | Path) -> str:
    return call("kubectl", *words)


def create(objects: list[dict[str, object]]) -> None:
    document = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    call("kubectl", "create", "--validate=false", "-f", "-", stdin=document)
