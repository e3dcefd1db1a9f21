"""Installs a job's packages, once on each TaskManager.

They go into a virtual environment that also sees the image's own. So pip keeps those, and can change none of them.
"""

import json
import os
import site
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata, util
from pathlib import Path
from typing import TypedDict

SHIPPED = Path(".launcher")
PLAN = "packages.json"
WHEELS = "wheels"


class Plan(TypedDict):
    # For each package's name, this has the requirement as pip takes it.
    requirements: dict[str, str]
    # These are the client's versions of those packages, and of all that they depend on.
    versions: dict[str, str]
    # These variables name the client's index, for a TaskManager that has none of its own.
    index: dict[str, str]


def install(folder: str) -> None:
    plan: Plan = json.loads((SHIPPED / PLAN).read_text())
    present = {name: _version_of(name) for name in [*plan["requirements"], *plan["versions"]]}
    is_complete = True
    for name, requirement in plan["requirements"].items():
        here, there = present[name], plan["versions"].get(name)
        if here is None or (requirement != name and (here != there or "[" in requirement)):
            is_complete = False
        elif there and here != there:
            print(f"The image's {name} {here} is kept; the client has {there}")
    if is_complete:
        return

    python = _make_environment(Path(folder).absolute())
    constraints = Path(folder, "constraints.txt")
    constraints.write_text("".join(f"{name}=={pin}\n" for name, pin in plan["versions"].items() if not present[name]))
    command = [*pip_command(python), "install", "--quiet", "--no-cache-dir", "--no-compile", "--no-input"]
    command += ["--disable-pip-version-check", "--no-warn-conflicts", f"--constraint={constraints}"]
    if (SHIPPED / WHEELS).exists():
        command += ["--no-index", f"--find-links={SHIPPED / WHEELS}"]
    # The shipped packages count as installed, so that pip fetches no stranger's of the same name.
    path = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
    variables = {**plan["index"], **os.environ, "PYTHONPATH": path}
    print(f"Installing {', '.join(plan['requirements'].values())}", flush=True)
    if subprocess.run([*command, "--", *plan["requirements"].values()], env=variables, check=False).returncode:
        sys.exit("pip has failed. If the cluster cannot reach an index, ship the packages with `wheels=True`.")


def pip_command(python: str) -> list[str]:
    """An environment that uv has made has no pip, but Python itself mostly has one in a wheel."""
    if util.find_spec("pip"):
        return [python, "-m", "pip"]
    for wheel in Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl"):
        return [python, str(wheel / "pip")]
    raise ModuleNotFoundError(f"{sys.executable} has no pip to get the job's packages with; install that", name="pip")


def _version_of(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _make_environment(folder: Path) -> str:
    venv.create(folder, symlinks=True)
    # `system_site_packages` would miss the image's packages if those are in a virtual environment too.
    inherited = [path for path in [site.getusersitepackages(), *site.getsitepackages()] if path in sys.path]
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "image.pth").write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in inherited))
    return str(folder / "bin" / "python")
