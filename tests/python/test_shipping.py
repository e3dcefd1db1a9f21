"""What goes to a cluster, and how a worker starts there. The cluster suites run it all on real ones."""

import json
import os
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

import launcher
from launcher.environment import packages, shipping
from launcher.pickling.shipment import Shipment

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture(autouse=True)
def project(user, monkeypatch):
    for folder in ("project", "site"):
        Path(folder).mkdir()
        monkeypatch.syspath_prepend(Path(folder).absolute())


def install(user, name, version, requires=(), **records):
    """Puts a distribution with one module among the client's packages."""
    folder = f"site/{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {text}\n" for text in requires)
    user.write(f"site/{name}.py", "")
    user.write(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
    user.write(f"{folder}/RECORD", f"{name}.py,,\n{name}-{version}.dist-info/METADATA,,\n")
    for file, content in records.items():
        user.write(f"{folder}/{file.replace('_json', '.json')}", content)


def add_wheel(name, version, requires=()):
    Path("index").mkdir(exist_ok=True)
    folder = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {text}\n" for text in requires)
    with zipfile.ZipFile(f"index/{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = '{version}'")
        wheel.writestr(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{folder}/RECORD", "")


def ship(function, **options):
    """Returns the project's files that are shipped, and the plan of the packages."""
    shipment = Shipment()
    shipment.dump_code(function)
    folder = Path("cluster/.launcher")
    has_plan = shipping.fill(folder, shipment.modules, options, print)
    files = {str(file.relative_to(folder / "lib")) for file in (folder / "lib").rglob("*") if file.is_file()}
    own = sorted(name for name in files if not name.startswith(("launcher/", "cloudpickle/")))
    return own, json.loads((folder / "packages.json").read_text()) if has_plan else None


def function_of(source):
    names = {"__name__": "__main__"}
    exec(f"def function(item):\n    {source}", names)  # noqa: S102
    return names["function"]


def test_the_project_s_modules_that_the_code_imports_are_shipped_and_no_others(user):
    install(user, "light", "1.0")
    install(user, "heavy", "1.0")
    user.write("project/app/__init__.py", "")
    user.write("project/app/scoring.py", "from . import words\nif __name__ == '__main__':\n    import heavy")
    user.write("project/app/words.py", "import json, absent\ndef late():\n    import light, spread.part")
    user.write("project/app/training.py", "import heavy")
    for name in ("app/data/stop.txt", "app/.env", "spread/part.py", "spread/big.csv", "unused.py"):
        user.write(f"project/{name}", "")
    own, plan = ship(function_of("from app import scoring"))
    assert own == [
        "app/__init__.py",
        "app/data/stop.txt",
        "app/scoring.py",
        "app/training.py",
        "app/words.py",
        "spread/part.py",
    ]
    assert plan["requirements"] == {"light": "light"}


def test_a_package_is_shipped_even_if_a_module_in_it_is_also_imported_by_its_bare_name(user, monkeypatch):
    for name in ("__init__", "model", "utils"):
        user.write(f"project/shop/{name}.py", "")
    monkeypatch.syspath_prepend(Path("project/shop").absolute())
    own, _ = ship(function_of("import utils, shop.model"))
    assert own == ["shop/__init__.py", "shop/model.py", "shop/utils.py", "utils.py"]


def test_a_function_that_needs_nothing_installs_nothing():
    assert ship(function_of("import json, launcher")) == ([], None)


def test_packages_and_all_that_they_need_have_the_client_s_versions(user):
    install(user, "model", "2.1+cpu", ["maths>=1", "windows; os_name == 'nt'", "plots; extra == 'all'"])
    for name in ("maths", "windows", "plots"):
        install(user, name, "1.5")
    assert ship(function_of("import model"))[1]["versions"] == {"maths": "1.5", "model": "2.1"}
    assert set(packages.resolve(["Model[all]>=2"]).versions) == {"maths", "model", "plots"}
    assert packages.resolve(["model", "maths<1"]).versions == {}


def test_a_package_from_no_index_is_shipped_and_never_asked_for_by_name(user):
    install(user, "private", "1.0", ["maths"], direct_url_json='{"url": "https://token@git/private", "vcs_info": {}}')
    install(user, "maths", "1.5", direct_url_json='{"url": "file:///build", "dir_info": {}}', INSTALLER="conda\n")
    own, plan = ship(function_of("import private"), packages=["private", "per-job-launcher[tables]", "launcher"])
    assert (own, plan["requirements"]) == (["private-1.0.dist-info/METADATA", "private.py"], {"maths": "maths"})


def test_the_client_s_index_goes_along_without_its_login(user, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://ada:hunter2@index.example/simple")
    assert ship(abs, packages=["maths"])[1]["index"]["PIP_INDEX_URL"] == "https://index.example/simple"


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("#!/usr/bin/env python\n\n", " \n")])
def test_a_script_s_block_replaces_what_the_code_imports(user, monkeypatch, start, line_end):
    install(user, "light", "1.0")
    lines = ["# /// script", "# dependencies = [", '#   "maths>=1",', "#", "# ]", "# ///", "import launcher"]
    user.write("job.py", (start + line_end.join(lines)).encode())
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "job.py", raising=False)
    assert ship(function_of("import light"))[1]["requirements"] == {"maths": "maths>=1"}


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("# dependencies = [\n# ///", "not TOML"),
        ('# dependencies = "a"\n# ///', "no list"),
        ("# dependencies = []\n", "no end"),
    ],
)
def test_a_bad_block_is_refused(user, block, message):
    user.write("job.py", f"# /// script\n{block}")
    with pytest.raises(launcher.LauncherError, match=f"job.py.*{message}"):
        packages.of_script("job.py")


def test_installing_keeps_what_the_image_has_and_adds_the_client_s_versions(user, monkeypatch):
    install(user, "model", "1.0", ["maths", "pytest"])
    install(user, "maths", "1.0")
    install(user, "pytest", "0.1")
    for version in ("1.0", "2.0"):
        add_wheel("model", version, ["maths", "pytest"])
        add_wheel("maths", version)
    assert ship(function_of("import model"))[1]["versions"] == {"maths": "1.0", "model": "1.0", "pytest": "0.1"}
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", os.path.abspath("index"))
    start = ".launcher/lib/launcher/worker/start.py"
    subprocess.run([sys.executable, start, "install", VERSION], cwd="cluster", check=True)

    script = "import model, maths, pytest; print(model.VERSION, maths.VERSION, pytest.__version__)"
    printed = subprocess.check_output(["cluster/.launcher-environment/bin/python", "-c", script], text=True)
    assert printed.split() == ["1.0", "1.0", pytest.__version__]
    assert all(found.name != "model" for found in metadata.distributions(path=sys.path[2:]))


@pytest.fixture
def other_python():
    other = "3.14" if VERSION == "3.10" else "3.10"
    return Path(os.environ["LAUNCHER_TEST_PYTHON_TOOLS"], other, "bin/python")


def test_another_minor_version_is_refused_before_anything_is_unpickled(other_python, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(launcher.binary.find_binary()) + ":/nowhere")
    monkeypatch.setattr(sys, "executable", str(other_python))
    with pytest.raises(launcher.JobError, match=f"the client has Python {VERSION} and .* is 3") as caught:
        launcher.map(abs, [1], env={"PATH": "/nowhere"})
    assert len(launcher.Job(caught.value.job).status().failures) == 1


def test_the_right_version_is_found_beside_another(user, other_python, monkeypatch):
    user.write(f"bin/python{VERSION}", f'#!/bin/sh\nexec {sys.executable} "$@"')
    Path(f"bin/python{VERSION}").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(other_python))
    options = {"env": {"PATH": os.path.abspath("bin")}}
    assert launcher.map(lambda _: sys.version_info[:2], [0], **options) == [sys.version_info[:2]]


def test_a_url_with_a_login_is_not_stored_with_the_job():
    requirement = ["private[all] @ git+https://token@git.example/private"]
    with pytest.raises(launcher.LauncherError, match="has a login"):
        ship(abs, packages=requirement)
    add_wheel("private", "1.0")
    assert ship(abs, packages=requirement, wheels="index")[1]["requirements"] == {"private": "private[all]"}


def test_the_further_indexes_of_uv_go_along(monkeypatch):
    monkeypatch.setenv("UV_INDEX", "ours=https://ada:hunter2@index.example/simple")
    assert ship(abs, packages=["maths"])[1]["index"]["PIP_EXTRA_INDEX_URL"] == "https://index.example/simple"


def test_a_worker_has_its_own_variables_and_random_numbers(user):
    script = """
        import launcher
        from os import environ
        from random import random, seed
        environ["ONLY_HERE"] = "hunter2"
        seed(1)
        [(variable, number)] = launcher.map(lambda _: (environ.get("MARK"), random()), [0], env={"MARK": "!"})
        print(variable, number == random())
    """
    user.write("job.py", script)
    assert user.run("python", "job.py").stdout == "! False\n"


def test_a_script_s_caches_and_slots_travel(user):
    script = """
        import functools, launcher

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Point:
            __slots__ = ("x",)

        class Shape:
            @functools.cached_property
            def corner(self):
                point = Point()
                point.x = fibonacci(80)
                return point

        print(launcher.map(lambda shape: shape.corner, [Shape()])[0].x)
    """
    user.write("job.py", script)
    assert user.run("python", "job.py").stdout == "23416728348467685\n"
