"""A digest of a function or a value that is the same in every run, as its pickle is not.

A pickle has a set's elements in an order of the process's own, a random id for each class of `__main__`, and the
file and the line of each function, which a notebook makes up and any edit moves.
"""

import hashlib
import re
from types import CodeType, SimpleNamespace
from typing import Any, TypeVar

from .pickler import Pickler

_CLASS_ID = re.compile("[0-9a-f]{32}")
_INCIDENTAL_ATTRIBUTES = ("__firstlineno__", "__slotnames__")


def fingerprint(value: object, open_sets: frozenset[int] = frozenset()) -> str:
    """`open_sets` has the `id` of each set that the value is an element of."""
    hasher = hashlib.blake2b(digest_size=16)
    _StablePickler(SimpleNamespace(write=hasher.update), open_sets).dump(value)
    return hasher.hexdigest()


class _StablePickler(Pickler):
    """What it writes cannot be unpickled."""

    def __init__(self, output: object, open_sets: frozenset[int]) -> None:
        super().__init__(output)
        self._open_sets = open_sets

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if kind is str:
            # A pickle tells whether equal texts are one object, which depends on where they came from.
            return value.encode(errors="surrogatepass")
        if kind is set or kind is frozenset:
            return [kind.__name__, *self._describe_elements(value)]
        if kind is CodeType:
            return _describe_code(value)
        if kind is TypeVar:
            return ["TypeVar", value.__name__]
        return None

    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) < 3:
            return reduced
        make, arguments, (attributes, slots), *rest = reduced
        arguments = tuple(part for part in arguments if not (isinstance(part, str) and _CLASS_ID.fullmatch(part)))
        attributes = {name: part for name, part in attributes.items() if name not in _INCIDENTAL_ATTRIBUTES}
        return (make, arguments, (attributes, slots), *rest)

    def _describe_elements(self, elements: frozenset[object]) -> list[str]:
        if id(elements) in self._open_sets:
            return []
        open_sets = self._open_sets | {id(elements)}
        return sorted(repr(part) if type(part) in (str, int) else fingerprint(part, open_sets) for part in elements)


def _describe_code(code: CodeType) -> list[object]:
    return [
        code.co_code,
        code.co_consts,
        code.co_names,
        code.co_varnames,
        code.co_freevars,
        code.co_cellvars,
        code.co_argcount,
        code.co_posonlyargcount,
        code.co_kwonlyargcount,
        code.co_flags,
        getattr(code, "co_exceptiontable", None),
    ]
