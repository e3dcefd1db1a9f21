"""Pickling on the client, which also notes what the workers will need to unpickle it."""

import dis
import io
import marshal
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from .pickler import Pickler
from .records import Classes, RecordPickler


class Shipment:
    """All that one job's pickles refer to."""

    def __init__(self) -> None:
        self.classes: Classes = {}
        self.modules: set[str] = set()
        self._checked_packages: set[str] = set()

    def dump_code(self, code: object) -> bytes:
        """Returns two pickles that share their memo: the code, and then the classes by their names."""
        output = io.BytesIO()
        pickler = _CodePickler(output, self)
        pickler.dump((code, list(self.classes.values())))
        pickler.dump(dict(self.classes))
        return output.getvalue()

    def note_module_of(self, value: object) -> None:
        if isinstance(value, ModuleType):
            module: object = value.__name__
        elif callable(value):
            module = getattr(value, "__module__", None) or type(value).__module__
        else:
            module = type(value).__module__
        if isinstance(module, str) and module not in self.modules and module != "__main__":
            self.modules.add(module)
            self._send_by_value_unless_importable(module.partition(".")[0])

    def note_by_value(self, value: object) -> None:
        if isinstance(value, FunctionType):
            self.modules.update(_imports_in(value.__code__, value.__globals__.get("__package__") or ""))
        elif isinstance(value, type) and value.__module__ != "builtins":
            self.name_class(value)

    def name_class(self, value: type) -> str:
        # A notebook can hold several classes of one name.
        name = value.__qualname__
        while self.classes.setdefault(name, value) is not value:
            name += "'"
        return name

    def _send_by_value_unless_importable(self, package: str) -> None:
        """A module can be loaded from a file that is on no path, as pytest may load a test's."""
        if package not in self._checked_packages:
            self._checked_packages.add(package)
            if package in sys.modules and find_top_level(package) is None:
                cloudpickle.register_pickle_by_value(sys.modules[package])


class _CodePickler(Pickler):
    def __init__(self, output: io.BytesIO, shipment: Shipment) -> None:
        super().__init__(output)
        self._shipment = shipment

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle would drop the name of the file, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        self._shipment.note_module_of(value)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented:
            self._shipment.note_by_value(value)
        return reduced


class ClientRecordPickler(RecordPickler):
    """A class that it meets joins the shipment, so that no record has to hold it."""

    def __init__(self, shipment: Shipment) -> None:
        super().__init__(shipment.classes)
        self._shipment = shipment

    def reducer_override(self, value: object) -> Any:
        self._shipment.note_module_of(value)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or id(value) in self.names:
            return reduced
        self._shipment.note_by_value(value)
        if isinstance(value, type) and value.__module__ != "builtins":
            self.names[id(value)] = self._shipment.name_class(value)
            return super().reducer_override(value)
        return reduced


def find_top_level(name: str) -> ModuleSpec | None:
    """Finds a module as a fresh interpreter with this path would, whatever is imported already."""
    for finder in sys.meta_path:
        spec = finder.find_spec(name, None) if hasattr(finder, "find_spec") else None
        if spec is not None:
            return spec
    return None


def imported_names(module: str, names: tuple[str, ...], level: int, package: str) -> list[str]:
    """Returns the modules that `from module import names` may load, where `level` is the number of leading dots."""
    if level:
        parents = package.split(".")
        module = ".".join([*parents[: len(parents) - level + 1], module]).strip(".")
    return [module, *(f"{module}.{name}" for name in names)] if module else []


def _imports_in(code: CodeType, package: str) -> Iterator[str]:
    """Yields what the import statements within a function may load."""
    operands: list[Any] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            level, names = operands[-2:]
            yield from imported_names(instruction.argval, names or (), level, package)
        elif instruction.opname.startswith("LOAD_"):
            operands.append(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imports_in(constant, package)
