"""cloudpickle, with mends for the values that it would refuse or get wrong."""

import functools
import os
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import cloudpickle

# These belong to their process. A copy would carry the client's variables to the cluster, or give each worker the
# same random numbers. Code reaches them by `from os import environ`, or by `from random import choice`.
_OF_THE_PROCESS = {
    "_Environ": ("os", "environ"),
    "Random": ("random", "_inst"),
    "RandomState": ("numpy.random.mtrand", "_rand"),
}
_CACHED_FUNCTION = type(functools.cache(os.getcwd))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, output: object) -> None:
        super().__init__(output, protocol=pickle.HIGHEST_PROTOCOL)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind.__name__ in _OF_THE_PROCESS:
            module, name = _OF_THE_PROCESS[kind.__name__]
            if value is getattr(sys.modules.get(module), name, None):
                return _global_of, (module, name)
        if kind is _CACHED_FUNCTION and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            return _with_cache, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:
            # Before Python 3.12 it holds a lock.
            return kind, (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and "__slots__" in vars(value):
            _keep_slots(value, reduced[1])
        return reduced


def _keep_slots(original: type, arguments: tuple[object, ...]) -> None:
    """cloudpickle would make the class without slots. Its instances would then not fit the client's own class."""
    for namespace in arguments:
        if isinstance(namespace, dict):
            namespace["__slots__"] = vars(original)["__slots__"]
            return


def _global_of(module: str, name: str) -> object:
    return getattr(import_module(module), name)


def _with_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
