"""`map`: one function over many items."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from .errors import LauncherError
from .execution import execution
from .graph import Stage, Work, check_function, step, to_name
from .options import Duration, JobOptions, Size, to_duration, with_defaults
from .outcome import Results, Skipped
from .pickling.diagnosis import name_of
from .pickling.records import decode, split_lines
from .request import Cluster
from .tasks import built
from .worker.attempt import Attempt, blame

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
U = TypeVar("U")

# A task costs about 0.1 ms. With this many, that stays unnoticed, and no task is a large share of the job.
_TASKS = 1024
_TASKS_PER_SLOT = 16
# With checkpoints, each of up to so many items has one of its own.
_CHECKPOINTED_TASKS = 16_384
_MAX_TASKS = 1_000_000


class MapOptions(JobOptions, total=False):
    """These are the keys of a job file's stage. The manual's page on Python explains each."""

    cpu: float
    memory: Size
    max_memory: Size
    gpu: int
    retries: int
    backoff: Duration
    timeout: Duration
    no_retry: type[Exception] | tuple[type[Exception], ...]
    concurrency: int


@overload
def map(
    function: Callable[[T], U] | Callable[[], Callable[[T], U]],
    items: Iterable[T],
    /,
    *,
    batch: int | None = None,
    tolerate: None = None,
    **options: Unpack[MapOptions],
) -> Results[U]: ...


@overload
def map(
    function: Callable[[T], U] | Callable[[], Callable[[T], U]],
    items: Iterable[T],
    /,
    *,
    batch: int | None = None,
    tolerate: int | str,
    **options: Unpack[MapOptions],
) -> Results[U | Skipped]: ...


def map(
    function: Callable[..., Any],
    items: Iterable[Any],
    /,
    *,
    batch: int | None = None,
    tolerate: int | str | None = None,
    **options: Unpack[MapOptions],
) -> Results[Any]:
    """Calls `function` with each item on a cluster of its own, and returns the results in the items' order.

    A class whose instances can be called is built once for each worker. `batch` is the number of items in a task.
    With `tolerate`, up to so many items may fail, and a `Skipped` then holds the place of each one's result.
    """
    return _run("map", _call_on_each, function, items, batch, tolerate, options)


def map_batches(
    function: Callable[..., Any],
    items: Iterable[Any],
    /,
    *,
    batch: int,
    tolerate: int | str | None = None,
    **options: Unpack[MapOptions],
) -> Results[Any]:
    """Like `map`, but `function` gets a list of up to `batch` items, and returns one result for each."""
    return _run("map_batches", _call_on_all, function, items, batch, tolerate, options)


def _run(
    operator: str,
    call: Callable[[Callable[..., Any], Attempt], None],
    function: Callable[..., Any],
    iterable: Iterable[Any],
    batch: int | None,
    tolerate: int | str | None,
    given: Mapping[str, Any],
) -> Results[Any]:
    if not callable(function):
        raise TypeError(f"`{operator}` takes a function and then the items, but got a {type(function).__name__} first")
    check_function(operator, function, may_yield=operator == "map_batches")
    if batch is not None and batch < 1:
        raise ValueError(f"`batch` must be 1 or more, but is {batch}")
    options: dict[str, Any] = {"name": to_name(name_of(function)), **with_defaults(given, MapOptions.__optional_keys__)}
    no_retry = options.get("no_retry", ())
    work = Work(partial(call, function), (function,), (no_retry,) if isinstance(no_retry, type) else tuple(no_retry))
    items = list(iterable)

    with execution(options) as job:  # type: ignore[arg-type]
        batch = batch or _choose_batch(len(items), job.cluster, "timeout" in options)
        keys = {"name": to_name(name_of(function)), "batch": batch, **_stage_keys(options)}
        # A batch that fails is then divided, so that each item gets its own retries, and the error names it.
        if tolerate is not None or batch > 1:
            keys["tolerate"] = tolerate or 0
        listing = _listing_stage(items, keys, job.cluster)
        stage = Stage(steps=(step(operator),), keys=keys, parents=((listing, "items"),), work=work)
        outcome = job.run([stage], collect=True, items=items)
        results = [decode(line) for line in split_lines(job.printed())]

    if len(results) + len(outcome.skipped) != len(items):
        raise LauncherError(f"job {outcome.job} gave {len(results)} results for {len(items)} items")
    skipped = {item.index: item for item in outcome.skipped}
    succeeded = iter(results)
    return Results((skipped[index] if index in skipped else next(succeeded) for index in range(len(items))), outcome)


def _choose_batch(items: int, cluster: Cluster, has_timeout: bool) -> int:
    """The size is a power of two, so that a few more items seldom change it, and the checkpoints with it."""
    if has_timeout:
        # The limit is a task's, and the user means it for one call.
        tasks = _MAX_TASKS - cluster.slots
    else:
        tasks = max(_CHECKPOINTED_TASKS if cluster.checkpoints else _TASKS, _TASKS_PER_SLOT * cluster.slots)
    batch = 1
    while batch * tasks < items:
        batch *= 2
    return batch


def _stage_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    keys = {name: options[name] for name in ("retries", "concurrency") if name in options}
    keys.update({name: to_duration(options[name]) for name in ("backoff", "timeout") if name in options})
    needs = {
        name.replace("_", "-"): options[name] for name in ("cpu", "memory", "max_memory", "gpu") if name in options
    }
    if needs:
        keys["resources"] = needs
    return keys


def _listing_stage(items: Sequence[Any], keys: Mapping[str, Any], cluster: Cluster) -> Stage:
    """The launcher starts enough TaskManagers for this stage at once, so it is as wide as the work will be."""
    tasks = -(-len(items) // keys["batch"])
    listing = {"name": "items", "parallelism": max(1, min(tasks, cluster.slots, keys.get("concurrency", tasks)))}
    # With other needs than the work's, it would get TaskManagers of its own.
    needs = {name: value for name, value in keys.get("resources", {}).items() if name != "max-memory"}
    if needs and (not cluster.local or list(needs) == ["memory"]):
        listing["resources"] = needs
    return Stage(keys=listing, records=items)


def _call_on_each(function: Callable[..., Any], attempt: Attempt) -> None:
    call = built(function)
    for line in attempt.lines():
        item = attempt.decode_item(line)
        try:
            result = attempt.pickler.encode(call(item))
        except Exception as error:
            blame(error, item, line)
            raise
        attempt.write(result + b"\n")


def _call_on_all(function: Callable[..., Any], attempt: Attempt) -> None:
    lines = list(attempt.lines())
    items = [attempt.decode_item(line) for line in lines]
    try:
        returned = built(function)(list(items))
        # Iterating over these gives their keys, their letters or their columns.
        if isinstance(returned, Mapping | str | bytes) or hasattr(returned, "columns"):
            kind = type(returned).__name__
            raise TypeError(f"`{name_of(function)}` has returned a {kind}; return a list with a result for each item")
        results = [attempt.pickler.encode(result) for result in returned]
        if len(results) != len(items):
            raise ValueError(f"`{name_of(function)}` must return one result for each item of its batch")
    except Exception as error:
        if len(items) == 1:
            blame(error, items[0], lines[0])
        raise
    for result in results:
        attempt.write(result + b"\n")
