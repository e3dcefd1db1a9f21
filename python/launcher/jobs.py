"""A client for job files and jars, on top of the `launcher` command."""

from __future__ import annotations

import json
import os
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .binary import started
from .errors import JobError, LauncherError
from .options import RunOptions, SiteOptions, StrPath, to_config, with_defaults
from .outcome import Skipped
from .status import JobStatus, parse_status

if TYPE_CHECKING:
    from typing_extensions import Unpack

_JOB_FAILED = 1


class Job:
    """A job that has been submitted. The options are needed only if that was on another machine."""

    def __init__(self, id: str, **options: Unpack[SiteOptions]) -> None:
        self.id = id
        self._flags = _to_flags(with_defaults(options, SiteOptions.__optional_keys__))

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def status(self) -> JobStatus:
        return parse_status(json.loads(self._call("status", "--output=json").checked()))

    def wait(self, timeout: float | None = None) -> JobStatus:
        """Returns once the job has finished, and raises `JobError` if it has failed or was cancelled.

        After `timeout` seconds it raises `TimeoutError`, and the job goes on.
        """
        ended = self._call("status", "--follow", timeout=timeout)
        if ended.code != _JOB_FAILED:
            ended.checked()
        return _unless_failed(self.status())

    def logs(self, *, stage: str | None = None, task: int | None = None, attempt: int | None = None) -> str:
        """Returns what `launcher logs` prints so far."""
        filters = {"stage": stage, "task": task, "attempt": attempt}
        flags = [f"--{name}={value}" for name, value in filters.items() if value is not None]
        return self._call("logs", *flags).checked().decode(errors="replace")

    def printed(self) -> bytes:
        """Returns the result that a finished job has printed."""
        return self._call("logs", "--printed").checked()

    def skipped(self) -> list[Skipped]:
        """Returns the items that a finished job has gone on without."""
        listed = [json.loads(line) for line in self._call("status", "--skipped").checked().splitlines()]
        return [Skipped(it["item"], it["index"], it["cause"], None, it["stage"], it["task"]) for it in listed]

    def cancel(self) -> JobStatus:
        """Returns once the job has ended, whichever way."""
        self._call("cancel").checked()
        return self.status()

    def _call(self, command: str, *flags: str, timeout: float | None = None) -> _Ended:
        return _call([command, *flags, *self._flags, "--", self.id], timeout=timeout)


def submit(
    job: StrPath,
    *arguments: str,
    params: Mapping[str, object] | None = None,
    entry: str | None = None,
    **options: Unpack[RunOptions],
) -> Job:
    """Starts a job file with its `params`, or a jar with its `arguments` and its main class in `entry`.

    It returns as soon as the job no longer needs this process.
    """
    ended = _call(_run_command("--detached", job, arguments, params, entry, options), shows_stderr=True)
    return _job_of(ended, options)


def run(
    job: StrPath,
    *arguments: str,
    params: Mapping[str, object] | None = None,
    entry: str | None = None,
    **options: Unpack[RunOptions],
) -> Job:
    """Like `submit`, but it shows the job's progress and returns once that has finished.

    It raises `JobError` if the job fails. Ctrl-C, or any exception that a signal's handler raises, cancels the job.
    """
    command = _run_command("--shutdown-on-attached-exit", job, arguments, params, entry, options)
    return _job_of(_call(command, shows_stderr=True), options)


def list_jobs(**options: Unpack[SiteOptions]) -> list[JobStatus]:
    flags = _to_flags(with_defaults(options, SiteOptions.__optional_keys__))
    return [parse_status(document) for document in json.loads(_call(["list", "--output=json", *flags]).checked())]


@dataclass(frozen=True)
class _Ended:
    code: int
    stdout: bytes
    stderr: str

    def checked(self) -> bytes:
        if self.code != 0:
            raise LauncherError(self.stderr.removeprefix("error: ") or f"the launcher has exited with {self.code}")
        return self.stdout


def _call(arguments: Sequence[str], *, shows_stderr: bool = False, timeout: float | None = None) -> _Ended:
    import subprocess
    import tempfile

    last_lines: deque[str] = deque(maxlen=40)
    stream = sys.stderr

    def on_stderr(line: str) -> None:
        last_lines.append(line)
        if shows_stderr:
            print(line, file=stream, flush=True)

    with tempfile.TemporaryFile() as stdout:
        with started(arguments, on_stderr, stdout) as process:
            try:
                code = process.wait(timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"job {arguments[-1]} has not ended within {timeout} s") from None
        stdout.seek(0)
        return _Ended(code, stdout.read(), "\n".join(last_lines))


def _run_command(
    mode: str,
    job: StrPath,
    arguments: Sequence[str],
    params: Mapping[str, object] | None,
    entry: str | None,
    given: Mapping[str, object],
) -> list[str]:
    options: Mapping[str, Any] = with_defaults(given, RunOptions.__optional_keys__)
    flags = [mode, "--output=json", *_to_flags(options)]
    flags += [f"--{name}={options[name]}" for name in ("id", "resume") if name in options]
    if options.get("rerun"):
        flags.append("--rerun")
    if entry:
        flags.append(f"--class={entry}")
    values = [f"--{name}={_to_parameter(value)}" for name, value in (params or {}).items()]
    return ["run", *flags, "--", os.fspath(job), *arguments, *values]


def _to_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for key, value in to_config(options).items():
        if isinstance(value, Mapping):
            flags += [f"-D{key}.{name}={_to_option(part)}" for name, part in value.items()]
        else:
            flags.append(f"-D{key}={_to_option(value)}")
    return flags


def _to_option(value: object) -> str:
    """On the command line a list is `a;b`, and a mapping within it is `a:1,b:2`."""
    if isinstance(value, list | tuple):
        return ";".join(_quoted(_to_option(part)) for part in value)
    if isinstance(value, Mapping):
        return ",".join(_quoted(f"{name}:{_to_option(part)}") for name, part in value.items())
    return _to_parameter(value)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _to_parameter(value: object) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _job_of(ended: _Ended, options: RunOptions) -> Job:
    if ended.code == _JOB_FAILED and ended.stdout:
        _unless_failed(parse_status(json.loads(ended.stdout)))
    site: Any = {name: value for name, value in options.items() if name in SiteOptions.__optional_keys__}
    return Job(json.loads(ended.checked())["id"], **site)


def _unless_failed(status: JobStatus) -> JobStatus:
    if status.state == "CANCELED":
        raise JobError(f"job {status.id} was cancelled: {status.reason}", status.id)
    if status.state == "FAILED":
        raise JobError(f"job {status.id} failed: {status.reason}", status.id, next(reversed(status.failures), None))
    return status
