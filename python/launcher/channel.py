"""The socket to the launcher: lines of JSON, with raw data between them."""

import json
import os
import socket
from collections.abc import Iterator
from typing import Any

PROTOCOL = 1
VARIABLE = "LAUNCHER_CHANNEL"
_BUFFER_BYTES = 1 << 16

Message = dict[str, Any]


class Disconnected(BaseException):
    """The launcher has closed the socket. A user's `except Exception` must not take that for the end of the input."""


def encode(kind: str, **fields: object) -> bytes:
    return json.dumps({"type": kind, **fields}).encode() + b"\n"


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        # A default timeout that the user has set is not meant for this socket.
        connection.settimeout(None)
        connection.set_inheritable(False)
        self._socket = connection
        self._input = connection.makefile("rb", _BUFFER_BYTES)
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        # The message that has ended the data waits here for `receive`.
        self._next: Message | None = None
        self.has_hung_up = False

    def greet(self) -> Message:
        self.send("hello", protocol=PROTOCOL, sdk="Python")
        return self.receive()

    def send(self, kind: str, **fields: object) -> None:
        """Sends the data that was written so far, and then a message."""
        self.send_encoded(encode(kind, **fields))

    def send_encoded(self, message: bytes) -> None:
        self._flush(message)

    def write(self, data: bytes) -> None:
        self._unsent.append(data)
        self._unsent_bytes += len(data)
        if self._unsent_bytes >= _BUFFER_BYTES:
            self._flush(b"")

    def read_data(self) -> Iterator[bytes]:
        """Yields the data up to the next message."""
        while self._next is None:
            message: Message = json.loads(self._read(None))
            if message["type"] == "data":
                yield self._read(message["bytes"])
            else:
                self._next = message

    def receive(self) -> Message:
        """Returns the next message, and skips any data before it."""
        for _ in self.read_data():
            pass
        message, self._next = self._next, None
        assert message is not None
        return message

    def hang_up(self) -> None:
        """Tells the launcher that no more will come, and waits for it to close its end."""
        self.has_hung_up = True
        try:
            self._socket.shutdown(socket.SHUT_WR)
            while self._socket.recv(_BUFFER_BYTES):
                pass
        except OSError:
            # The launcher has gone already.
            pass
        finally:
            self._input.close()
            self._socket.close()

    def _flush(self, message: bytes) -> None:
        header = b'{"type":"data","bytes":%d}\n' % self._unsent_bytes if self._unsent else b""
        outgoing = b"".join([header, *self._unsent, message])
        self._unsent = []
        self._unsent_bytes = 0
        try:
            self._socket.sendall(outgoing, socket.MSG_NOSIGNAL)
        except ConnectionError as error:
            raise Disconnected from error

    def _read(self, size: int | None) -> bytes:
        """Reads so many bytes, or else one line."""
        try:
            data = self._input.readline() if size is None else self._input.read(size)
        except ConnectionError as error:
            raise Disconnected from error
        is_whole = data.endswith(b"\n") if size is None else len(data) == size
        if not is_whole:
            raise Disconnected
        return data


def _take_inherited() -> Channel | None:
    # The variable is removed, since this process's children do not get the socket.
    descriptor = os.environ.pop(VARIABLE, None)
    if descriptor is None:
        return None
    try:
        return Channel(socket.socket(fileno=int(descriptor)))
    except OSError:
        # A parent that never imported this package has passed the variable on.
        return None


# This is the socket of a script under `launcher run`, and of a worker.
inherited = _take_inherited()
