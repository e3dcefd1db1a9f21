"""Puts together the folder that takes the client's Python to a cluster."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import cloudpickle

from ..errors import LauncherError
from ..options import JobOptions
from . import imports


def fill(folder: Path, modules: Collection[str], options: JobOptions, say: Callable[[str], None]) -> bool:
    """Returns whether the job has packages to install."""
    found = imports.follow(modules)
    files = dict(found.own_files)
    for package in (Path(__file__).parent.parent, Path(cloudpickle.__file__).parent):
        files.update((file.relative_to(package.parent), file) for file in imports.files_in(package))
    _copy(files, folder / "lib")

    wanted = _requirements(found, options)
    if any(module.startswith("launcher.tables") for module in modules):
        wanted.append("pyarrow")
    if not wanted:
        return False

    # These take longer to import than a small job takes to submit.
    from ..worker.installing import PLAN, WHEELS
    from . import packages

    resolved = packages.resolve(wanted)
    _copy(resolved.files, folder / "lib")
    if not resolved.requirements:
        return False
    wheels = options.get("wheels", False)
    if wheels is True:
        say(f"Getting the wheels for {', '.join(sorted(resolved.requirements))}")
        packages.download_wheels(resolved, folder / WHEELS)
    elif wheels is not False:
        given = {Path(wheel.name): wheel for wheel in Path(wheels).glob("*.whl")}
        if not given:
            raise LauncherError(f"{wheels} holds no wheels; fill it with `pip wheel`, or set `wheels=True`")
        _copy(given, folder / WHEELS)
        # The user has chosen the versions.
        resolved.versions.clear()
    (folder / PLAN).write_text(json.dumps(resolved.to_plan(uses_index=wheels is False)))
    return True


def _requirements(found: imports.Imports, options: JobOptions) -> list[str]:
    if "packages" in options:
        return list(options["packages"])
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script and os.path.isfile(script) and b"# /// script" in Path(script).read_bytes():
        from . import packages

        declared = packages.of_script(script)
        if declared is not None:
            return declared
    return sorted(found.distributions)


def _copy(files: Mapping[Path, Path], folder: Path) -> None:
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
