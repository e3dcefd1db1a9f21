"""Decides which packages a cluster's workers get, in which versions, and from where."""

import ast
import json
import os
import re
import subprocess
import sys
import tokenize
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..errors import LauncherError
from ..worker.installing import Plan, pip_command

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Every job brings these. On an index, the first two names are not ours.
_SHIPPED = ("per-job-launcher", "launcher", "cloudpickle")
_BLOCK_START = re.compile(r"^# /// script[ \t]*$", re.MULTILINE)
_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)


@dataclass
class Packages:
    requirements: dict[str, Requirement] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    # This has the files of each package that came from no index, by their path below `site-packages`.
    files: dict[Path, Path] = field(default_factory=dict)

    def to_plan(self, uses_index: bool) -> Plan:
        requirements = {name: _to_text(wanted, uses_index) for name, wanted in sorted(self.requirements.items())}
        index = _client_index() if uses_index else {}
        return Plan(requirements=requirements, versions=dict(sorted(self.versions.items())), index=index)


def of_script(script: str) -> list[str] | None:
    """Returns the dependencies in a script's PEP 723 block, if it has any."""
    with tokenize.open(script) as file:
        source = file.read()
    if not _BLOCK_START.search(source):
        return None
    block = _BLOCK.search(source)
    if block is None:
        raise LauncherError(f"{script}: the `# /// script` block has no end; start each line with `# `, up to `# ///`")
    try:
        dependencies = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies")
    except tomllib.TOMLDecodeError as error:
        raise LauncherError(f"{script}: the `# /// script` block is not TOML: {error}; correct it") from None
    is_list = isinstance(dependencies, list) and all(isinstance(text, str) for text in dependencies)
    if dependencies is not None and not is_list:
        raise LauncherError(f'{script}: `dependencies` is no list of texts; write `dependencies = ["numpy"]`')
    return None if dependencies is None else list(dependencies)


def resolve(wanted: Iterable[str]) -> Packages:
    """Takes the client's versions, unless the client does not meet the requirements. Then pip chooses them all."""
    packages = Packages()
    is_met = True
    unvisited = [(requirement, True) for requirement in map(_parse, wanted) if _applies(requirement, [])]
    visited = set()
    while unvisited:
        requirement, is_direct = unvisited.pop()
        name = requirement.name = canonicalize_name(requirement.name)
        requirement.marker = None
        if name in _SHIPPED:
            continue
        installed = _installed(requirement)
        is_shipped = installed is not None and _came_from_no_index(installed)
        if is_direct and not is_shipped:
            _add_requirement(packages, requirement)
        if installed is None:
            is_met &= not is_direct
        elif (name, frozenset(requirement.extras)) not in visited:
            visited.add((name, frozenset(requirement.extras)))
            if is_shipped:
                packages.files.update(_files_of(installed))
            else:
                # An index has no `+cpu` or other local version.
                packages.versions[name] = Version(installed.version).public
            needed = [Requirement(text) for text in installed.requires or []]
            unvisited += [(other, is_shipped) for other in needed if _applies(other, requirement.extras)]
    if not is_met:
        packages.versions.clear()
    return packages


def download_wheels(packages: Packages, folder: Path) -> None:
    constraints = folder.with_suffix(".txt")
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in packages.versions.items()))
    command = [*pip_command(sys.executable), "wheel", "--quiet", "--disable-pip-version-check", "--no-input"]
    command += [f"--wheel-dir={folder}", f"--constraint={constraints}", "--", *map(str, packages.requirements.values())]
    ended = subprocess.run(command, env={**_index_of_uv(), **os.environ}, capture_output=True, text=True, check=False)
    constraints.unlink()
    if ended.returncode:
        raise LauncherError(f"cannot get the job's wheels; name a folder of them in `wheels=`\n{ended.stderr[-2000:]}")


def _to_text(requirement: Requirement, uses_index: bool) -> str:
    if requirement.url is None:
        return str(requirement)
    if not uses_index:
        # Its wheel is among those that are shipped.
        return str(requirement).partition("@")[0].strip()
    url = urlsplit(requirement.url)
    if url.password or (url.username and "ssh" not in url.scheme):
        raise LauncherError(
            f"the URL of the package `{requirement.name}` has a login, which must not be stored with the job; "
            "install the package here, or set `wheels=True`"
        )
    return str(requirement)


def _parse(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise LauncherError(f'{text!r} is no requirement such as "numpy>=2": {error}') from None


def _applies(requirement: Requirement, extras: Iterable[str]) -> bool:
    marker = requirement.marker
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in ["", *extras])


def _add_requirement(packages: Packages, requirement: Requirement) -> None:
    known = packages.requirements.setdefault(requirement.name, requirement)
    known.specifier &= requirement.specifier
    known.extras |= requirement.extras


def _installed(requirement: Requirement) -> metadata.Distribution | None:
    """Returns the client's distribution, if that meets the requirement."""
    try:
        distribution = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return None
    if requirement.url and not _came_from_no_index(distribution):
        return None
    return distribution if requirement.specifier.contains(distribution.version, prereleases=True) else None


def _came_from_no_index(distribution: metadata.Distribution) -> bool:
    """On an index, the name of a package from a folder or from Git may be a stranger's."""
    # conda's packages keep the path of the folder in which they were built.
    is_from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return distribution.read_text("direct_url.json") is not None and not is_from_conda


def _files_of(distribution: metadata.Distribution) -> dict[Path, Path]:
    is_editable = json.loads(distribution.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable")
    files = {}
    for file in distribution.files or []:
        is_metadata = file.parts[0].endswith(".dist-info")
        # The URL may hold a password, and an editable package's modules are shipped as the project's own.
        if ".." in file.parts or "__pycache__" in file.parts or file.name == "direct_url.json":
            continue
        if is_metadata or not is_editable:
            files[Path(file)] = Path(file.locate())
    return files


def _client_index() -> dict[str, str]:
    """A company's package must not be looked for on the public index, where a stranger can own its name."""
    index = _index_of_uv()
    try:
        listed = subprocess.run([*pip_command(sys.executable), "config", "list"], capture_output=True, check=False)
        lines: Sequence[str] = listed.stdout.decode().splitlines()
    except ModuleNotFoundError:
        lines = []
    settings = {key: value for key, _, value in (line.partition("=") for line in lines)}
    for section in ("global", "install", ":env:"):
        for option in ("index-url", "extra-index-url", "trusted-host"):
            if value := settings.get(f"{section}.{option}"):
                index["PIP_" + option.upper().replace("-", "_")] = ast.literal_eval(value)
    return {variable: " ".join(map(_without_login, urls.split())) for variable, urls in index.items()}


def _index_of_uv() -> dict[str, str]:
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL", "")
    further = f"{os.environ.get('UV_INDEX', '')} {os.environ.get('UV_EXTRA_INDEX_URL', '')}"
    variables = {"PIP_INDEX_URL": default, "PIP_EXTRA_INDEX_URL": further}
    # uv lets a name stand before each URL.
    return {name: re.sub(r"(?<!\S)[\w-]+=", "", urls).strip() for name, urls in variables.items() if urls.strip()}


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl() if parts.netloc else url
