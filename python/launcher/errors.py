"""The exceptions that this package raises."""

import pickle

from .status import Failure


class LauncherError(Exception):
    """A job was refused, or its cluster could not be reached."""


class JobError(LauncherError):
    """A job has failed or was cancelled, and no exception of a task's can stand for that."""

    def __init__(self, message: str, job: str | None = None, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.job = job
        self.failure = failure


class PicklingError(LauncherError, pickle.PicklingError):
    """A function, a value that it uses or an item cannot be sent to the workers."""


class PermanentError(Exception):
    """A task that raises this is not tried again."""


class RemoteTraceback(Exception):
    """The `__cause__` of a task's exception on the client. It says where the task raised that, and on which item.

    For `map`, `item` is the item itself and `index` its place. Otherwise `item` is the start of the record's `repr`.
    """

    def __init__(self, text: str, job: str = "", item: object = None, index: int | None = None) -> None:
        super().__init__(text)
        self.job = job
        self.item = item
        self.index = index
