"""A worker's main loop: it prepares for stages, runs their tasks, and says how each has ended."""

import gc
import io
import os
import pickle
import sys
from pathlib import Path

from .. import channel, tasks
from ..channel import Channel, Disconnected, Message
from ..errors import PermanentError
from ..graph import Work
from ..pickling import exceptions
from ..pickling.records import RecordPickler, worker_classes
from .attempt import CODE, SETTINGS, Attempt, Job, Settings, take_blame

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_MISSING_MODULE = "a package belongs in `packages=[…]`, and a module of your own in `files=[…]`"


def serve() -> None:
    assert channel.inherited is not None, "only a TaskManager can start a worker"
    tasks.is_worker = True
    try:
        worker = _Worker(channel.inherited)
        while True:
            worker.handle(channel.inherited.receive())
    except Disconnected:
        # A thread that a task has left running must not keep the worker alive.
        os._exit(0)


class _Worker:
    def __init__(self, connection: Channel) -> None:
        values = Path(connection.greet()["values"])
        settings: Settings = pickle.loads((values / str(SETTINGS)).read_bytes())
        _arrange_process(settings)
        self._job = Job(connection, settings, values, RecordPickler({}), files={})
        self._work: dict[str, Work] = {}

    def handle(self, message: Message) -> None:
        if message["type"] == "prepare":
            self._prepare(message["stage"])
        else:
            self._run(message)

    def _prepare(self, stage: str) -> None:
        try:
            if not self._work:
                self._load_code()
        except Exception as error:
            # Another worker would unpickle the same bytes in the same environment.
            self._report(error, "could not load its functions, and raised", fatal=True)
            return
        try:
            for function in self._work[stage].functions:
                tasks.built(function)
        except Exception as error:
            self._report(error, "could not build its class, which raised", fatal=isinstance(error, ImportError))
            return
        _flush_prints()
        self._job.channel.send("ready")

    def _load_code(self) -> None:
        with open(self._job.values / str(CODE), "rb") as file:
            unpickler = pickle.Unpickler(file)
            self._work, _ = unpickler.load()
            worker_classes.update(unpickler.load())
        self._job.pickler.names.update({id(known): name for name, known in worker_classes.items()})

    def _run(self, task: Message) -> None:
        folder = task.get("output_folder")
        tasks.running = tasks.Task(
            stage=task["stage"],
            index=task["index"],
            count=task["count"],
            attempt=task["attempt"],
            input_file=task.get("input_file"),
            output_folder=Path(folder) if folder else None,
        )
        tasks.counts.update(dict.fromkeys(self._job.settings.counters, 0))
        work = self._work[task["stage"]]
        attempt = Attempt(self._job, task)
        try:
            try:
                work.run(attempt)
            finally:
                attempt.end()
        except Disconnected:
            raise
        except BaseException as error:
            is_permanent = isinstance(error, (PermanentError, NameError, *work.no_retry))
            # A missing module is no fault of one item, so `tolerate` must not skip one for it.
            self._report(error, "raised", permanent=is_permanent, fatal=isinstance(error, ImportError))
        else:
            _flush_prints()
            self._job.channel.send("done", counters=[tasks.counts[name] for name in self._job.settings.counters])
        tasks.running = None
        attempt.skip_input()

    def _report(self, error: BaseException, verb: str, *, permanent: bool = False, fatal: bool = False) -> None:
        text = exceptions.format_traceback(error, _PACKAGE)
        if isinstance(error, ModuleNotFoundError) and self._job.settings.path is None:
            text += f"The workers lack the module `{error.name}`: {_MISSING_MODULE}.\n"
        blame = take_blame(error)
        # `sys.exit` in a task must not end the client.
        details = exceptions.encode(error, text, blame, self._job.pickler) if isinstance(error, Exception) else []
        _flush_prints()
        self._job.channel.send(
            "failed",
            cause=f"{verb} {type(error).__name__}: {exceptions.message_of(error)}".removesuffix(": "),
            trace=text,
            details=details,
            permanent=permanent,
            fatal=fatal,
            continues=isinstance(error, Exception) and not isinstance(error, MemoryError),
        )


def _arrange_process(settings: Settings) -> None:
    if settings.path is not None:
        sys.path[:] = settings.path
    sys.path.append(os.getcwd())
    # A job with `files` finds those in its own folder, on every target.
    if settings.directory is not None and not os.listdir():
        os.chdir(settings.directory)
        os.environ["PWD"] = settings.directory
    # Numerical libraries would each start a thread for every core of the node.
    os.environ.setdefault("OMP_NUM_THREADS", str(settings.threads))
    # YARN limits virtual memory too. Arrow's own allocator reserves 1 GiB of that at once, and each thread 72 MiB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("ARROW_IO_THREADS", "2")
    tasks.counts.update(dict.fromkeys(settings.counters, 0))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    # Tasks make millions of tuples, and by default each 700 of them start a collection.
    gc.set_threshold(50_000)


def _flush_prints() -> None:
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
