"""The methods that datasets and tables share: those that set a key of the stage so far."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .options import Duration, Size, to_duration

if TYPE_CHECKING:
    from typing_extensions import Self

Keys = Mapping[str, Any]


class Staged(ABC):
    """A stage reaches back to its source, or to the last shuffle."""

    @abstractmethod
    def _with_keys(self, change: Callable[[Keys], Keys]) -> Self: ...

    def _with_key(self, key: str, value: object) -> Self:
        return self._with_keys(lambda keys: {**keys, key: value})

    def _with_resources(self, needs: Keys) -> Self:
        given = {name: value for name, value in needs.items() if value is not None}
        return self._with_keys(lambda keys: {**keys, "resources": {**keys.get("resources", {}), **given}})

    def _with_reading(self, method: str, value: object) -> Self:
        def change(keys: Keys) -> Keys:
            if "read" not in keys:
                raise ValueError(f"`{method}` follows no `read_` step in its stage; move it there")
            return {**keys, "read": {**keys["read"], method: value}}

        return self._with_keys(change)

    def parallelism(self, tasks: int) -> Self:
        """Sets how many tasks the stage has."""
        return self._with_key("parallelism", tasks)

    def named(self, name: str) -> Self:
        """Names the stage, in letters, digits, `_`, `-` and `.`."""
        return self._with_key("name", name)

    def retries(self, retries: int) -> Self:
        """Sets how often a failed task is run again. The default is 3."""
        return self._with_key("retries", retries)

    def backoff(self, first: Duration) -> Self:
        """Sets the pause before a task's first retry. It doubles for each further one."""
        return self._with_key("backoff", to_duration(first))

    def timeout(self, limit: Duration) -> Self:
        """Fails an attempt at a task that takes longer."""
        return self._with_key("timeout", to_duration(limit))

    def concurrency(self, tasks: int) -> Self:
        """Lets no more than so many of the stage's tasks run at once."""
        return self._with_key("concurrency", tasks)

    def tolerate(self, items: int | str) -> Self:
        """Lets the job go on without so many items, or a share such as "1%", once they have used up their retries.

        The items are the records of `fan_out`, or the files or splits that the stage reads. In any other stage each
        task is one item, and is left out with all of its records.
        """
        return self._with_key("tolerate", items)

    def tolerate_percent(self, percent: float) -> Self:
        return self.tolerate(f"{percent}%")

    def resources(self, *, cpu: float | None = None, memory: Size | None = None, gpu: int | None = None) -> Self:
        """Sets what each task needs. The launcher gives such a stage TaskManagers of its own."""
        return self._with_resources({"cpu": cpu, "memory": memory, "gpu": gpu})

    def max_memory(self, size: Size) -> Self:
        """A task that outgrows the memory of its `resources` runs again with twice as much, up to this."""
        return self._with_resources({"max-memory": size})

    def optional(self) -> Self:
        """Lets the path that the stage reads match nothing."""
        return self._with_reading("optional", True)
