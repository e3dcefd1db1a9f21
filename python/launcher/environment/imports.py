"""Follows a job's imports, and sorts them into the project's own modules and installed packages. Nothing is run."""

import ast
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

from ..pickling.shipment import find_top_level, imported_names

if TYPE_CHECKING:
    from importlib.metadata import Distribution

# Every job brings these two.
OUR_PACKAGES = ("launcher", "cloudpickle")
_SITE_FOLDERS = ("site-packages", "dist-packages")


@dataclass
class Imports:
    # This has each file of the project's modules, by its path below a folder of `sys.path`.
    own_files: dict[Path, Path] = field(default_factory=dict)
    distributions: set[str] = field(default_factory=set)


def follow(modules: Iterable[str]) -> Imports:
    imports = Imports()
    owner_of = cache(_find_owner)
    unvisited = sorted(modules)
    visited = set(unvisited)
    shipped: set[Path] = set()
    scanned: set[Path] = set()
    while unvisited:
        specs = _find_specs(unvisited.pop())
        if not specs:
            continue
        # A namespace package can be spread over many projects, so the first module within it decides.
        outermost_name, outermost = specs[0]
        source = Path(outermost.origin or "")
        if outermost.submodule_search_locations is not None:
            source = source.parent
        root = source.parents[outermost_name.count(".")]
        if owner := owner_of(root, Path(outermost.origin or "")):
            imports.distributions.add(owner)
            continue
        if source not in shipped or source.is_file():
            shipped.add(source)
            imports.own_files.update((file.relative_to(root), file) for file in files_in(source))
        for name, spec in specs:
            origin = Path(spec.origin or "")
            if origin.suffix == ".py" and origin not in scanned:
                scanned.add(origin)
                package = name if spec.submodule_search_locations is not None else name.rpartition(".")[0]
                found = set(_imports_of(origin, package)) - visited
                visited |= found
                unvisited += sorted(found)
    return imports


def release_of(name: str) -> list[str]:
    """Tells one state of an installed package from another."""
    from importlib.metadata import distribution

    installed = distribution(name)
    if installed.read_text("direct_url.json") is None:
        return [name, installed.version]
    # One from a folder or from Git changes without a new version. Its list of files has their hashes.
    return sorted(f"{file} {file.hash.value}" for file in installed.files or [] if file.hash and ".." not in file.parts)


def files_in(source: Path) -> Iterator[Path]:
    """Yields a module's file, or all files of a package but the hidden ones and the caches."""
    if source.is_file():
        yield source
    for folder, folders, files in os.walk(source, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def _find_specs(module: str) -> list[tuple[str, ModuleSpec]]:
    """Returns the packages above a module and the module itself, as far as they are files and are not Python's own."""
    top, *rest = module.split(".")
    spec = None if top in OUR_PACKAGES or top == "__main__" else find_top_level(top)
    if spec is None or _is_standard(top, spec):
        return []
    specs = [(top, spec)]
    for part in rest:
        name, parent = specs[-1]
        spec = PathFinder.find_spec(part, list(parent.submodule_search_locations or []))
        if spec is None:
            break
        specs.append((f"{name}.{part}", spec))
    return [(name, spec) for name, spec in specs if spec.origin and os.path.isfile(spec.origin)]


def _is_standard(name: str, spec: ModuleSpec) -> bool:
    """A project's module can have the name of one of Python's, such as `code`."""
    if name not in sys.stdlib_module_names:
        return False
    is_in_library = (spec.origin or "").startswith((sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib")))
    return is_in_library or not spec.has_location


def _find_owner(root: Path, file: Path) -> str | None:
    """Returns the name of the distribution that has installed a file. An editable one has installed none."""
    from importlib.metadata import distributions

    relative = file.relative_to(root)
    candidates = list(distributions(path=[str(root)]))
    for distribution in candidates:
        if f"\n{relative}," in "\n" + (distribution.read_text("RECORD") or ""):
            return str(distribution.metadata["Name"])
    if root.name in _SITE_FOLDERS:
        for distribution in candidates:
            if relative.parts[0].partition(".")[0] in _top_level_of(distribution):
                return str(distribution.metadata["Name"])
    return None


def _top_level_of(distribution: "Distribution") -> list[str]:
    """A system's own packages often have no list of their files."""
    if distribution.read_text("RECORD"):
        return []
    return (distribution.read_text("top_level.txt") or distribution.metadata["Name"] or "").split()


def _imports_of(file: Path, package: str) -> Iterator[str]:
    try:
        unvisited: list[ast.AST] = [ast.parse(file.read_bytes(), file)]
    except SyntaxError:
        # A module may be meant for another Python. If a task does import it, that fails with its place.
        return
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from imported_names(node.module or "", tuple(alias.name for alias in node.names), node.level, package)
        elif isinstance(node, ast.If) and _never_holds_on_worker(ast.unparse(node.test)):
            unvisited += node.orelse
        else:
            unvisited += ast.iter_child_nodes(node)


def _never_holds_on_worker(condition: str) -> bool:
    return condition in ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
