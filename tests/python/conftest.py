"""Each test is a user with a folder and a configuration of their own."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import launcher
from launcher.binary import find_binary

# Only a test that would otherwise hang reaches this many seconds.
PATIENCE = 120


class User:
    def __init__(self, home):
        self.home = home

    def write(self, name, content):
        file = Path(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())

    def start(self, *words, **keywords):
        """The first word is `python` or `launcher`."""
        program = {"python": sys.executable, "launcher": find_binary()}[words[0]]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        return subprocess.Popen([program, *words[1:]], **streams | keywords)

    def run(self, *words, exits=0, stdin=""):
        process = self.start(*words, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
        assert process.returncode == exits, stderr
        return subprocess.CompletedProcess(words, exits, stdout, stderr)

    def lines_in(self, folder):
        assert Path(folder, "_SUCCESS").exists()
        return [line for part in sorted(Path(folder).glob("part-*")) for line in part.read_text().splitlines()]

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for folder in ("work", "conf"):
        (tmp_path / folder).mkdir()
    (tmp_path / "conf/config.yaml").write_text(f"taskmanager.count: 2\nlocal.secrets.dir: {tmp_path}/secrets\n")
    for variable in list(os.environ):
        if variable.startswith(("AWS_", "AZURE_", "GOOGLE_", "KUBE", "PIP_", "UV_")):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LAUNCHER_CONF_DIR", str(tmp_path / "conf"))
    monkeypatch.setenv("LAUNCHER_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path / "work")
    launcher.configure()
    return User(tmp_path)
