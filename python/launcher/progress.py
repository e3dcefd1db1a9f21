"""What the user sees of a job on stderr: a bar on a terminal or in a notebook, and plain lines elsewhere."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence

from .outcome import Skipped
from .status import JobStatus, StageStatus

_BAR_CELLS = 20
# Without a bar, a job gets a line after so many seconds, and less often as it goes on.
_LINE_SECONDS = 10
_NAMED_SKIPS = 5


class Progress:
    def __init__(self, is_wanted: bool) -> None:
        self._stream = sys.stderr
        self._is_wanted = is_wanted
        is_notebook = type(self._stream).__module__.startswith("ipykernel")
        self._has_bar = is_wanted and (is_notebook or self._stream.isatty())
        # The launcher's stderr is read on another thread.
        self._lock = threading.Lock()
        self._bar = ""
        self._started = time.monotonic()
        self._line_at = self._started
        self._has_shown_failure = False
        self._from_launcher: deque[str] = deque(maxlen=10)
        self.job = ""
        # For `map`, this is the number of items, which means more to the user than that of tasks.
        self.items: int | None = None

    def update(self, status: JobStatus) -> None:
        self.job = status.id
        if not self._is_wanted:
            return
        if status.failures and status.ended_at is None and not self._has_shown_failure:
            self._has_shown_failure = True
            failure = status.failures[0]
            self.print(f"Task {failure.task} of {failure.stage} {failure.cause}")
        now = time.monotonic()
        if self._has_bar:
            self._draw(self._describe(status, with_bar=True))
        elif now - self._line_at >= max(_LINE_SECONDS, (now - self._started) / 20):
            self._line_at = now
            self.print(self._describe(status, with_bar=False))

    def print(self, line: str) -> None:
        with self._lock:
            erasure = "\r" + " " * len(self._bar) + "\r" if self._bar else ""
            self._write(f"{erasure}{line}\n{self._bar}")

    def print_from_launcher(self, line: str) -> None:
        self._from_launcher.append(line)
        self.print(line)

    def last_lines(self) -> str:
        return "\n".join(self._from_launcher)

    def warn_of(self, skipped: Sequence[Skipped], names: Sequence[str]) -> None:
        if not skipped:
            return
        self.print(f"Job {self.job} has skipped {len(skipped)} of its items; `.skipped` lists them")
        for item, name in zip(skipped[:_NAMED_SKIPS], names, strict=False):
            self.print(f"  {name} {item.cause}")

    def close(self) -> None:
        """Leaves the bar as it is, on a line of its own."""
        with self._lock:
            if self._bar:
                self._write("\n")
            self._bar = ""

    def _describe(self, status: JobStatus, with_bar: bool) -> str:
        stage = _current_stage(status) if self.items is None else status.stages[-1]
        tasks = stage.tasks
        share = tasks.finished / tasks.total if tasks.total else float(stage.state == "FINISHED")
        if self.items is None:
            parts = [f"{tasks.finished}/{tasks.total or '?'} tasks"]
            if len(status.stages) > 1:
                parts.append(f"stage {status.stages.index(stage) + 1} of {len(status.stages)}")
        else:
            parts = [f"{int(share * self.items)}/{self.items} items"]
        parts.append(f"{time.monotonic() - self._started:.0f} s")
        if tasks.failed:
            parts.append(f"{tasks.failed} failed attempts")
        if status.ended_at is not None and status.state != "FINISHED":
            parts.append(status.state)
        elif status.reason:
            parts.append(status.reason)
        bar = f" [{'=' * int(share * _BAR_CELLS):{_BAR_CELLS}}]" if with_bar else ":"
        return f"{status.id}{bar} {', '.join(parts)}"

    def _draw(self, text: str) -> None:
        if self._stream.isatty():
            # A line that wraps could not be drawn over.
            text = text[: (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1]
        with self._lock:
            self._write("\r" + text.ljust(len(self._bar)))
            self._bar = text

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


def _current_stage(status: JobStatus) -> StageStatus:
    for states in (("RUNNING", "RESUBMITTING", "FAILED"), ("WAITING", "CANCELED")):
        for stage in status.stages:
            if stage.state in states:
                return stage
    return status.stages[-1]
