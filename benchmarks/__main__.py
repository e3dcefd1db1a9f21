"""The benchmarks' command line."""

import argparse
import shutil

from . import cluster_data, data, fan_out, kubernetes, operator, python, scale, tasks, tools, upload, yarn
from .race import HEADING

GROUPS = {
    "kubernetes": kubernetes.run,
    "upload": upload.run,
    "tasks": tasks.run,
    "sort": data.sort,
    "sort-sizes": data.sort_sizes,
    "words": data.words,
    "cluster-data": cluster_data.run,
    "python": python.run,
    "python-kubernetes": python.run_on_kubernetes,
    "scale": scale.run,
    "fan-out": fan_out.run,
    "yarn": yarn.run,
    "operator": operator.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description="Times the launcher beside its peers.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--rounds", type=int, default=5, help="how often each contender runs (default: 5)")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)}; choose from {', '.join(GROUPS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")

    tools.build()
    print(HEADING, flush=True)
    for group in arguments.groups or GROUPS:
        shutil.rmtree(tools.SCRATCH, ignore_errors=True)
        tools.SCRATCH.mkdir()
        GROUPS[group](arguments.rounds)
    shutil.rmtree(tools.SCRATCH)


main()
