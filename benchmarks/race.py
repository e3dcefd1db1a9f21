"""Running contenders in turn, and the table of their medians."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

HEADING = "| Work | Launcher | Peer | Its figure | Ratio | Target |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Run:
    figure: float
    # What must be the same for all contenders. `None` for one that computes nothing, such as a bare pod.
    result: object = None


def race(
    contenders: Mapping[str, Callable[[], Run]], rounds: int, settle: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """Each round runs all of them, so that a slow spell of the machine hits all alike. Returns the medians."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    first: tuple[str, object] | None = None
    for _ in range(rounds):
        for name, contender in contenders.items():
            settle()
            run = contender()
            figures[name].append(run.figure)
            if run.result is not None:
                first = first or (name, run.result)
                if run.result != first[1] or not run.result:
                    sys.exit(f"{name} gives {run.result!r:.300}\nbut {first[0]} gives {first[1]!r:.300}")
    for name, all_runs in figures.items():
        print(f"  {name}: {' '.join(f'{figure:.4g}' for figure in all_runs)}", file=sys.stderr)
    return {name: median(all_runs) for name, all_runs in figures.items()}


def report(work: str, ours: float, peer: str, theirs: float, at_most: float | None = None, unit: str = "s") -> None:
    """One row. The ratio is ours to theirs, so lower is better."""
    ratio = ours / theirs
    target = "" if at_most is None else f"{at_most:.3g}: {'met' if ratio <= at_most else '**missed**'}"
    cells = [work, f"{rounded(ours)} {unit}", peer, f"{rounded(theirs)} {unit}", rounded(ratio), target]
    print(f"| {' | '.join(cells)} |", flush=True)


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"
