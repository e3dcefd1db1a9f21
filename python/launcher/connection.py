"""A client's connection to a launcher, for the length of one job."""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import channel, tasks
from .binary import started
from .channel import Channel, Disconnected
from .errors import LauncherError
from .progress import Progress


class _Parent:
    """The `launcher run` that has started this script. It serves one job at a time."""

    def __init__(self, connection: Channel) -> None:
        self.channel = connection
        self.lock = threading.Lock()
        self.is_greeted = False
        self.process = os.getpid()


_parent = _Parent(channel.inherited) if channel.inherited else None


def has_parent() -> bool:
    # A forked child shares the socket, but not the lock.
    return _parent is not None and _parent.process == os.getpid()


@contextmanager
def connect(progress: Progress) -> Iterator[Channel]:
    if tasks.is_worker:
        raise LauncherError(
            "a task cannot start a job; if a module does so as it is imported, "
            'move that call below `if __name__ == "__main__":`'
        )
    try:
        with _to_parent(_parent) if _parent and has_parent() else _to_child(progress) as connection:
            yield connection
    except Disconnected:
        raise LauncherError(f"the launcher has ended without an answer\n{progress.last_lines()}".strip()) from None


@contextmanager
def _to_parent(parent: _Parent) -> Iterator[Channel]:
    with parent.lock:
        if parent.channel.has_hung_up:
            raise LauncherError("`launcher run` takes no job after one was interrupted; run the script again")
        if not parent.is_greeted:
            parent.channel.greet()
            parent.is_greeted = True
        yield parent.channel


@contextmanager
def _to_child(progress: Progress) -> Iterator[Channel]:
    ours, theirs = socket.socketpair()
    # The launcher names a job after its program.
    script = os.path.basename(getattr(sys.modules["__main__"], "__file__", None) or "python")
    arguments = ["run", f"--channel={theirs.fileno()}", "--", script]
    with ours, theirs, started(arguments, progress.print_from_launcher, descriptors=[theirs.fileno()]) as process:
        theirs.close()
        connection = Channel(ours)
        try:
            connection.greet()
            yield connection
        finally:
            connection.hang_up()
            process.wait()
