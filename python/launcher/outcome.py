"""What a job that has succeeded gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Skipped:
    """An item that the job has gone on without.

    For `map`, `item` is the item itself and `index` its place. Otherwise they are its name and its place in its task.
    `error` is the exception that it raised the last time, or `None` if it failed in another way, as by a crash.
    """

    item: Any
    index: int
    cause: str
    error: Exception | None = field(repr=False)
    stage: str = field(repr=False)
    task: int = field(repr=False)


@dataclass
class Outcome:
    """`job` is the job's id."""

    job: str = ""
    skipped: list[Skipped] = field(default_factory=list)


class Results(list[T]):
    """A list that also has the job's id and the items that were skipped."""

    def __init__(self, values: Iterable[T], outcome: Outcome) -> None:
        super().__init__(values)
        self.job = outcome.job
        self.skipped = outcome.skipped

    def succeeded(self: "Results[U | Skipped]") -> list[U]:
        """Returns the results without the `Skipped` that hold the places of failed items."""
        return [result for result in self if not isinstance(result, Skipped)]
