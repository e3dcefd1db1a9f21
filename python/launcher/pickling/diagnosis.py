"""Naming the value that keeps a function or an item from being pickled."""

import io
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType

from ..errors import PicklingError
from .pickler import Pickler

_REMEDY = "make it on the worker: within the function, in a class's `__init__`, or with `launcher.per_worker`"
# A path that is longer than this would help nobody.
_MAX_DEPTH = 20


def explain(name: str, value: object) -> PicklingError | None:
    """Returns `None` if the value can be pickled."""
    error = _error_of(value)
    if error is None:
        return None
    path, culprit = _find_culprit(name, value, set(), 0) or (name, value)
    user = "" if path.startswith(name) else f", which `{name}` uses,"
    kind = type(culprit).__qualname__
    return PicklingError(f"`{path}`{user} is a {kind}, and cannot be pickled ({error}); {_REMEDY}")


def name_of(function: object) -> str:
    if isinstance(function, partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def _error_of(value: object) -> Exception | None:
    try:
        Pickler(io.BytesIO()).dump(value)
    except Exception as error:
        return error
    return None


def _find_culprit(path: str, value: object, visited: set[int], depth: int) -> tuple[str, object] | None:
    """Returns `None` if the value fails only because it refers back to one that has been visited."""
    visited.add(id(value))
    has_bad_part = False
    for part_path, part in _parts(path, value) if depth < _MAX_DEPTH else ():
        if _error_of(part) is None:
            continue
        has_bad_part = True
        if id(part) not in visited and (culprit := _find_culprit(part_path, part, visited, depth + 1)):
            return culprit
    return None if has_bad_part else (path, value)


def _parts(path: str, value: object) -> Iterator[tuple[str, object]]:
    """Yields what the value holds, each with the expression by which the user's code would reach it."""
    if isinstance(value, FunctionType):
        yield from _variables_of(value)
    elif isinstance(value, MethodType):
        yield "self", value.__self__
        yield path, value.__func__
    elif isinstance(value, partial):
        yield from ((path, value.func), (f"{path}.args", value.args), *value.keywords.items())
    elif isinstance(value, dict):
        yield from ((f"{path}[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"{path}[{index}]", part) for index, part in enumerate(value))
    elif hasattr(value, "__dict__"):
        attributes = [(name, part) for name, part in vars(value).items() if name != "_abc_impl"]
        yield from ((f"{path}.{name}", part) for name, part in attributes)
        yield type(value).__name__, type(value)


def _variables_of(function: FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    for name in _global_names(code):
        if name in function.__globals__:
            yield name, function.__globals__[name]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:
            # The variable has no value yet.
            continue
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
