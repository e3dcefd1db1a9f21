"""A small job on Kubernetes with no image of ours, beside a bare pod."""

from .kubernetes import bare_pod, rest, settle
from .lab import kubectl, lab
from .race import Run, race, report
from .tools import JOBS, call, launcher, printed, wait_until


def empty_namespace() -> None:
    kubectl("delete", "jobs", "--all")
    wait_until("the upload to go", lambda: not kubectl("get", "configmaps", "-l", "launcher.dev/binary"), 0.5)
    settle()


def run(rounds: int) -> None:
    def job() -> Run:
        return printed(launcher("-t", "k8s-per-job", JOBS / "count.yaml"))

    def later_job() -> Run:
        job()
        rest()
        return job()

    with lab():
        call("tests/labs/k8s-lab", "debian", "libstdc++6,mawk,python3-pip")
        times = race({"first": job, "later": later_job, "bare": bare_pod}, rounds, empty_namespace)
    report("A namespace's first job with no image of ours", times["first"], "One bare pod", times["bare"], 2.5)
    report("A later one", times["later"], "One bare pod", times["bare"], 1.5)
