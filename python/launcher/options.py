"""The keyword arguments that shape a job, and their spelling in the launcher's terms."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict, cast

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | os.PathLike[str]
# A number is in seconds, and a text has its unit, as in "5 min".
Duration = float | timedelta | str
# A number is in bytes, and a text has its unit, as in "2Gi".
Size = int | str


class SiteOptions(TypedDict, total=False):
    """These say where a job runs. `config` takes any of the launcher's options."""

    target: str
    config: Mapping[str, object]


class RunOptions(SiteOptions, total=False):
    """These apply to any job, be it a function, a job file or a jar."""

    id: str
    rerun: bool
    resume: str
    checkpoints: StrPath
    overwrite: bool
    workers: int


class JobOptions(RunOptions, total=False):
    """These apply to a job of Python functions. The manual's page on Python explains each."""

    name: str
    image: str
    python: str
    packages: Sequence[str]
    wheels: bool | StrPath
    files: Sequence[StrPath]
    env: Mapping[str, str]
    secrets: Mapping[str, str]
    progress: bool


_CONFIG_KEYS = {
    "target": "execution.target",
    "checkpoints": "checkpoint.dir",
    "overwrite": "output.overwrite",
    "workers": "taskmanager.count",
}
_OF_ONE_JOB = {"id", "rerun", "resume"}
_MAPPINGS = ("config", "env", "secrets")

_defaults: dict[str, Any] = {}


def configure(**options: Unpack[JobOptions]) -> None:
    """Sets the defaults for all later jobs of this process. It replaces those of an earlier call."""
    check_names(options, JobOptions.__optional_keys__ - _OF_ONE_JOB)
    _defaults.clear()
    _defaults.update(options)


def with_defaults(options: Mapping[str, object], known: frozenset[str] = JobOptions.__optional_keys__) -> JobOptions:
    """Checks the options, and adds what `configure` has set. One that is `None` counts as absent."""
    check_names(options, known)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    merged = {name: value for name, value in _defaults.items() if name in known and value is not None}
    for name, value in given.items():
        merged[name] = {**merged.get(name, {}), **value} if name in _MAPPINGS else value
    for name in ("packages", "files"):
        # A lone text would otherwise be taken letter by letter.
        if isinstance(merged.get(name), str | os.PathLike):
            merged[name] = [merged[name]]
    return cast(JobOptions, merged)


def check_names(names: Iterable[str], known: frozenset[str]) -> None:
    for name in names:
        if name not in known:
            import difflib

            similar = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean `{similar[0]}`?" if similar else f"those here are {', '.join(sorted(known))}"
            raise TypeError(f"`{name}` is no option here; {hint}")


def to_config(options: Mapping[str, Any]) -> dict[str, object]:
    """Returns the launcher's options that these stand for."""
    config = dict(options.get("config", {}))
    for name, key in _CONFIG_KEYS.items():
        if name in options:
            config[key] = options[name]
    return {key: _to_json(value) for key, value in config.items()}


def to_variables(options: JobOptions) -> dict[str, object]:
    variables = {name: _to_json(value) for name, value in options.get("env", {}).items()}
    for variable, reference in options.get("secrets", {}).items():
        secret, _, key = reference.partition("/")
        if not secret or not key:
            # The text is not quoted, since it may be the secret itself.
            raise ValueError(f'`secrets` must give {variable} the place of its value, as "NAME/KEY"')
        variables[variable] = {"secret": secret, "key": key}
    return variables


def to_duration(duration: Duration) -> str:
    if isinstance(duration, str):
        return duration
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return f"{round(seconds * 1000)} ms"


def _to_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return to_duration(value)
    return value
