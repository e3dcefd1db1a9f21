"""Turns a job's stages into what the launcher is sent: the request, the values and the records."""

import glob
import hashlib
import math
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from . import tasks
from .channel import Channel, encode
from .errors import PicklingError
from .graph import Graph
from .options import JobOptions, to_config, to_variables
from .pickling import diagnosis
from .pickling.fingerprint import fingerprint
from .pickling.items import ClientEncoder
from .pickling.shipment import ClientRecordPickler, Shipment
from .worker.attempt import CODE, SETTINGS, STORE, Settings

_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_START = Path("worker", "start.py")
# A task of a shuffle holds one bucket of keys at a time, and has at least so many.
_BUCKETS_PER_TASK = 256


@dataclass(frozen=True)
class Cluster:
    """What the launcher has said that the job would run on."""

    local: bool
    needs_image: bool
    slots: int
    parallelism: int | None
    checkpoints: bool
    named: bool


class Request:
    """Making one pickles everything, so whatever cannot be sent is refused before the launcher is asked."""

    def __init__(self, graph: Graph, options: JobOptions, cluster: Cluster) -> None:
        self._graph = graph
        self._options = options
        self._cluster = cluster
        self._may_be_resumed = cluster.checkpoints or cluster.named or "id" in options or "resume" in options
        image = options.get("image") or (f"python:{_PYTHON_VERSION}-slim" if cluster.needs_image else None)
        self._stages = graph.describe(cluster.slots, cluster.parallelism, None if cluster.local else image)
        self._work = {name: stage.work for stage, name in graph.names.items() if stage.work}
        self.counters = list(tasks.counts)
        self.shipment = Shipment()

        self._encoder = ClientEncoder(ClientRecordPickler(self.shipment), self._may_be_resumed)
        self.records: dict[int, list[bytes]] = {}
        for position, stage in enumerate(graph.names):
            if stage.records is not None:
                self.records[position] = self._encoder.encode(stage.records, are_items=stage.work is None)
        self._code = self._dump_code()
        self._settings = self._describe_workers()

    def describe(self, collect: bool, scratch: Callable[[], Path], say: Callable[[str], None]) -> bytes:
        """Returns the message that asks for the job. `scratch` gives a folder that lasts as long as that."""
        options = self._options
        job: dict[str, Any] = {
            "name": options.get("name"),
            "config": to_config(options),
            "files": [os.fspath(path) for path in options.get("files", [])],
            "env": to_variables(options),
            "stages": self._stages,
        }
        if self._cluster.local:
            start = [sys.executable, str(Path(__file__).parent / _START)]
            # The client may have found this package on a path that it has added as it ran.
            worker = [*start, "serve", _PYTHON_VERSION, str(Path(cloudpickle.__file__).parent.parent)]
        else:
            from .environment import shipping

            folder = scratch() / ".launcher"
            start = [options.get("python", "python3"), str(Path(folder.name, "lib", "launcher") / _START)]
            worker = [*start, "serve", _PYTHON_VERSION]
            job["files"].append(glob.escape(str(folder)))
            if shipping.fill(folder, self.shipment.modules, options, say):
                job["setup"] = [*start, "install", _PYTHON_VERSION]
        return encode(
            "execute",
            id=0,
            job=job,
            worker=worker,
            fingerprints=self._fingerprints() if self._may_be_resumed else {},
            collect=collect,
            counters=self.counters,
            list_skipped=any("tolerate" in keys for keys in self._stages.values()),
            broadcast_files=True,
            follow=True,
            job_id=options.get("id"),
            rerun=options.get("rerun", False),
            resume=options.get("resume"),
        )

    def send_values(self, channel: Channel) -> None:
        values = {SETTINGS: pickle.dumps(self._settings), CODE: self._code, STORE: bytes(self._encoder.store)}
        for number, value in values.items():
            channel.send("keep", id=number)
            channel.write(value)
            channel.send("end")
        for number, lines in self.records.items():
            channel.send("records", id=number)
            for line in lines:
                channel.write(line + b"\n")
            channel.send("end")

    def _dump_code(self) -> bytes:
        try:
            return self.shipment.dump_code(self._work)
        except Exception as error:
            functions = [function for work in self._work.values() for function in work.functions]
            for suspect in [*functions, *self.shipment.classes.values()]:
                if explained := diagnosis.explain(diagnosis.name_of(suspect), suspect):
                    raise explained from None
            raise PicklingError(f"cannot pickle the job's functions: {error}") from error

    def _describe_workers(self) -> Settings:
        is_local = self._cluster.local
        stages = self._stages.values()
        widest = max(
            (keys.get("min-parallelism", keys["parallelism"]) for keys in stages if keys.get("sorted")), default=1
        )
        return Settings(
            path=[os.path.abspath(entry) for entry in sys.path] if is_local else None,
            directory=os.getcwd() if is_local else None,
            threads=math.ceil(max(keys.get("resources", {}).get("cpu", 1) for keys in stages)),
            buckets=_BUCKETS_PER_TASK * max(widest, 4),
            counters=self.counters,
            parents={name: self._graph.parents_of(stage) for stage, name in self._graph.names.items()},
            store_index=self._encoder.index,
        )

    def _fingerprints(self) -> dict[str, str]:
        from .environment import imports

        # A local job ships no modules, so the launcher cannot see that they have changed.
        found = imports.follow(self.shipment.modules)
        files = sorted(found.own_files.items())
        sources = [(str(name), hashlib.blake2b(file.read_bytes()).digest()) for name, file in files]
        releases = [imports.release_of(name) for name in sorted(found.distributions)]
        shared = fingerprint([sources, releases, sorted(self.shipment.classes.items())])
        fingerprints = {}
        for name, work in self._work.items():
            # Only a stage that fills buckets depends on their number.
            is_shuffled = any(keys.get("from", {}).get(name) == "hash" for keys in self._stages.values())
            fingerprints[name] = fingerprint([shared, work.run, self._settings.buckets if is_shuffled else None])
        return fingerprints
