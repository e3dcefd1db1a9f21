"""Finding and starting the `launcher` command."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from .errors import LauncherError

if TYPE_CHECKING:
    import subprocess


def find_binary() -> str:
    """Returns the command that came in the same wheel as this package, or else the one on the path."""
    site = Path(__file__).parent.parent
    # These are the places of an environment, of `pip install --target`, and of an editable installation.
    folders = [site.parent.parent.parent / "bin", site / "bin", Path(sys.executable).parent]
    for folder in [*folders, *map(Path, os.get_exec_path())]:
        if os.path.isfile(folder / "launcher") and os.access(folder / "launcher", os.X_OK):
            return str(folder / "launcher")
    raise LauncherError("the `launcher` command is not beside this package or on the path; install the wheel again")


@contextmanager
def started(
    arguments: Sequence[str],
    on_stderr: Callable[[str], None],
    stdout: IO[bytes] | None = None,
    descriptors: Sequence[int] = (),
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs the command beside the block, and passes on its stderr line by line.

    If the block ends while the command runs, that gets SIGTERM, which it treats as Ctrl-C, and is waited for.
    """
    # Workers import this module too, and should not pay for these.
    import subprocess
    import threading

    # In a session of its own the command gets no Ctrl-C from the terminal, and so is interrupted only once.
    process = subprocess.Popen(
        [find_binary(), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=stdout or subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
    )

    def pass_stderr() -> None:
        assert process.stderr is not None
        with process.stderr:
            for line in process.stderr:
                on_stderr(line.decode(errors="replace").removesuffix("\n"))

    reader = threading.Thread(target=pass_stderr, daemon=True)
    reader.start()
    try:
        yield process
    finally:
        process.terminate()
        process.wait()
        # A helper of the command's, such as a cloud's login, may keep the pipe open.
        reader.join(timeout=1)
