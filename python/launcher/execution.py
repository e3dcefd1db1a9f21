"""Running one job: from the launcher's start to the job's result, or to the exception that ended it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from . import tasks
from .channel import Channel, Message
from .connection import connect
from .errors import JobError, LauncherError, RemoteTraceback
from .graph import Graph, Stage
from .options import JobOptions, to_config
from .outcome import Outcome, Skipped
from .pickling import exceptions, items
from .pickling.records import with_classes
from .progress import Progress
from .request import Cluster, Request
from .status import parse_failure, parse_status


@contextmanager
def execution(options: JobOptions) -> Iterator["Execution"]:
    """What the job has printed must be decoded within the block."""
    progress = Progress(options.get("progress", True))
    with ExitStack() as cleanup:
        cleanup.callback(progress.close)
        channel = cleanup.enter_context(connect(progress))
        yield Execution(channel, options, progress, cleanup)


class Execution:
    def __init__(self, channel: Channel, options: JobOptions, progress: Progress, cleanup: ExitStack) -> None:
        self._channel = channel
        self._options = options
        self._progress = progress
        self._cleanup = cleanup
        # For `map`, these are its items and their lines.
        self._items: Sequence[Any] = []
        self._item_lines: list[bytes] = []
        self._printed: list[bytes] = []
        self._skipped: list[Message] = []

        channel.send("configure", config=to_config(options))
        answer = self._await_answer()
        if answer["type"] == "error":
            raise LauncherError(answer["message"])
        self.cluster = Cluster(**{field.name: answer[field.name] for field in fields(Cluster)})

    def run(self, last_stages: Sequence[Stage], *, collect: bool, items: Sequence[Any] | None = None) -> Outcome:
        """`items` are those of `map`, whose last stage takes them in batches."""
        request = Request(Graph(last_stages), self._options, self.cluster)
        self._cleanup.enter_context(with_classes(request.shipment.classes))
        if items is not None:
            self._items = items
            self._item_lines = request.records[0]
            self._progress.items = len(items)
        # Whatever can fail comes first, since values that were sent in vain would become part of the next job.
        description = request.describe(collect, self._make_scratch_folder, self._progress.print)
        with self._hanging_up_on_error():
            request.send_values(self._channel)
            self._channel.send_encoded(description)
        answer = self._await_answer()
        self._progress.close()
        if answer["type"] == "error":
            raise self._to_exception(answer)

        self._progress.job = answer["job"]
        for name, added in zip(request.counters, answer.get("counters", []), strict=False):
            tasks.counts[name] += added
        skipped = [self._to_skipped(message) for message in self._skipped]
        if items is not None:
            places = [item.task * last_stages[0].keys["batch"] + item.index for item in skipped]
            skipped = [
                replace(item, item=items[place], index=place) for item, place in zip(skipped, places, strict=True)
            ]
        self._progress.warn_of(skipped, [item["item"] or f"Task {item['task']}" for item in self._skipped])
        return Outcome(answer["job"], skipped)

    def printed(self) -> Iterable[bytes]:
        """Yields what the job has printed, and lets go of each chunk."""
        self._printed.reverse()
        while self._printed:
            yield self._printed.pop()

    def _make_scratch_folder(self) -> Path:
        import tempfile

        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="launcher-")))

    @contextmanager
    def _hanging_up_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # Be it Ctrl-C or a signal's handler that has raised, nobody is left to take the job's result.
            self._channel.hang_up()
            raise

    def _await_answer(self) -> Message:
        with self._hanging_up_on_error():
            while True:
                self._printed += self._channel.read_data()
                message = self._channel.receive()
                if message["type"] == "progress":
                    self._progress.update(parse_status(message["status"]))
                elif message["type"] == "note":
                    self._progress.print(message["text"])
                elif message["type"] == "log":
                    self._progress.print(f"[{message['stage']} {message['task']}] {message['text']}")
                elif message["type"] == "skipped":
                    self._skipped.append(message)
                else:
                    return message

    def _to_skipped(self, message: Message) -> Skipped:
        raised = exceptions.decode(message.get("detail", ""), message["cause"])
        error = self._with_origin(raised, message["stderr"], message["item"], None) if raised else None
        return Skipped(message["item"], message["index"], message["cause"], error, message["stage"], message["task"])

    def _to_exception(self, answer: Message) -> Exception:
        job = self._progress.job
        if "failure" not in answer:
            return JobError(answer["message"], job) if job else LauncherError(answer["message"])
        failure = parse_failure(answer["failure"])
        raised = exceptions.decode(answer.get("detail", ""), failure.cause)
        if raised:
            return self._with_origin(raised, failure.stderr, failure.input, self._find_item(raised.blame))
        lines = [answer["message"], *([f"  input: {failure.input}"] if failure.input else [])]
        lines += [f"  | {line}" for line in failure.stderr.splitlines()]
        return JobError("\n".join(lines), job, failure)

    def _find_item(self, blame: exceptions.Blame | None) -> int | None:
        if blame is None or blame.digest is None:
            return None
        matches = (place for place, line in enumerate(self._item_lines) if items.identify(line) == blame.digest)
        return next(matches, None)

    def _with_origin(self, raised: exceptions.Raised, stderr: str, source: str | None, index: int | None) -> Exception:
        """`source` is the launcher's name for what the task has read."""
        job = self._progress.job
        item: object = raised.blame.name if raised.blame else None
        if index is not None:
            item = self._items[index]
            place = f"on item {index}: {items.name_of(item)}"
        elif item and source and not self._items:
            place = f"on {item}, of {source}"
        else:
            place = f"on {item or source}" if item or source else "by a worker"
        origin = f"Raised in job {job}, {place}"
        error = raised.error
        text = exceptions.add_source_lines((raised.traceback or stderr).rstrip())
        error.__cause__ = RemoteTraceback(f"{origin}\n{text}", job, item, index)
        # Python 3.11 and later show the notes below the exception's own line.
        vars(error)["__notes__"] = [*vars(error).get("__notes__", []), origin]
        return error
