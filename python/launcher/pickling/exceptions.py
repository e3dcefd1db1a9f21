"""How a task's exception reaches the client.

The launcher keeps the first of several forms that is small and holds no secret. The last has only the type.
No text is cut within a line here, since the launcher would not know the rest of a secret for one.
"""

import base64
import linecache
import pickle
import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from .records import RecordPickler

# The launcher keeps only the start of a message, after it has masked that.
_MESSAGE_CHARS = 100_000
_TRACEBACK_CHARS = 4000
_FORM_BYTES = 8 << 10
_FRAME_WITHOUT_SOURCE = re.compile(r'^  File "(.+)", line (\d+), in .*$(?!\n    )', re.MULTILINE)


@dataclass(frozen=True)
class Blame:
    """The record that a function was called with. `digest` tells an item of `map` from the others."""

    name: str
    digest: str | None = None


@dataclass(frozen=True)
class Raised:
    error: Exception
    traceback: str | None
    blame: Blame | None


def format_traceback(error: BaseException, hidden_folder: str) -> str:
    """Leaves out the frames above the user's own code, and the middle of a long traceback."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(hidden_folder):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    if len(text) > _TRACEBACK_CHARS:
        lines = text.splitlines(keepends=True)
        ending = _leading_lines(lines[::-1])[::-1]
        text = "".join([*_leading_lines(lines), "  [...]\n", *ending])
    return text.encode(errors="backslashreplace").decode()


def _leading_lines(lines: list[str]) -> list[str]:
    """Returns the lines that fit in one half of a traceback."""
    sizes = accumulate(map(len, lines))
    return [line for line, size in zip(lines, sizes, strict=True) if size <= _TRACEBACK_CHARS // 2]


def add_source_lines(text: str) -> str:
    """A worker has the code of a script or of a notebook's cell, but only the client has its source."""

    def with_source(frame: re.Match[str]) -> str:
        source = linecache.getline(frame[1], int(frame[2])).strip()
        return f"{frame[0]}\n    {source}" if source else frame[0]

    return _FRAME_WITHOUT_SOURCE.sub(with_source, text)


def message_of(error: BaseException) -> str:
    try:
        return str(error).encode(errors="backslashreplace").decode()[:_MESSAGE_CHARS]
    except Exception:
        return "(its message cannot be made)"


def encode(error: Exception, text: str, blame: Blame | None, pickler: RecordPickler) -> list[str]:
    forms = []
    for form in _forms(error, text, blame, pickler):
        try:
            pickled = pickler.dumps(form)
            copy = _to_raised(pickle.loads(pickled), message_of(error))
        except Exception:
            # An exception can hold anything, and its class can demand anything.
            continue
        is_faithful = form[0] in ("message", "type") or message_of(copy.error) == message_of(error)
        if is_faithful and len(pickled) <= _FORM_BYTES:
            forms.append(base64.b64encode(pickled).decode())
    return forms


def decode(detail: str, cause: str) -> Raised | None:
    """`cause` is the launcher's text for the failure, with any secret masked."""
    try:
        return _to_raised(pickle.loads(base64.b64decode(detail)), cause)
    except Exception:
        # There may be no detail, or the exception's class may be of a package that only the workers have.
        return None


def _forms(error: Exception, text: str, blame: Blame | None, pickler: RecordPickler) -> Iterator[tuple[object, ...]]:
    name, digest = (blame.name, blame.digest) if blame else (None, None)
    attributes = {name: value for name, value in vars(error).items() if _is_small(value, pickler)}
    yield "whole", error, text, name, digest
    # Unpickling calls the class with `args`, which is wrong for one that builds its own message.
    yield "fields", (type(error), error.args, attributes), text, name, digest
    yield "message", (type(error), (message_of(error),), attributes), text, name, digest
    yield "type", type(error), text, name, digest
    yield "type", type(error), None, None, digest


def _is_small(value: object, pickler: RecordPickler) -> bool:
    try:
        return len(pickler.dumps(value)) <= _FORM_BYTES // 8
    except Exception:
        return False


def _to_raised(form: tuple, cause: str) -> Raised:  # type: ignore[type-arg]
    kind, content, text, name, digest = form
    if kind == "whole":
        error = content
    elif kind == "fields":
        error = _rebuild(*content)
    elif kind == "message":
        error = _with_message(*content)
    else:
        error = _with_message(content, (cause.partition(f"raised {content.__name__}: ")[2] or cause,), {})
    return Raised(error, text, Blame(name or "", digest) if name or digest else None)


def _rebuild(error_type: type[Exception], arguments: tuple[object, ...], attributes: dict[str, object]) -> Exception:
    error = error_type.__new__(error_type)
    error.args = arguments
    vars(error).update(attributes)
    return error


def _with_message(error_type: type[Exception], arguments: tuple[str], attributes: dict[str, object]) -> Exception:
    [message] = arguments
    error = _rebuild(error_type, arguments, attributes)
    if message_of(error) in (message, repr(message)):
        return error
    # The class builds its message from what is missing here. An `except` clause takes a subclass just the same.
    members = {"__str__": lambda _: message, "__module__": error_type.__module__}
    return _rebuild(type(error_type.__name__, (error_type,), members), arguments, attributes)
