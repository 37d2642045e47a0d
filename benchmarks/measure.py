"""Timing, and the printing of a comparison as a row of a Markdown table."""

from collections.abc import Callable
from time import perf_counter, process_time
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

SAME = 0.01  # maxima that are closer than this in ℓ count as one


class Run(NamedTuple):
    """The time of a call, and its score: ℓ, or for a selection minus the BIC."""

    seconds: float
    score: float


def timed(work: Callable[[], float]) -> Run:
    """Call a function that returns its score, and count CPU time on one thread."""
    with threadpool_limits(1):
        begun = process_time()
        score = work()
        return Run(process_time() - begun, score)


def clocked(work: Callable[[], object], threads: int) -> float:
    """Return the seconds that a call takes by the clock."""
    with threadpool_limits(threads):
        begun = perf_counter()
        work()
        return perf_counter() - begun


def over_seeds(work: Callable[[int], float], n_seeds: int) -> list[Run]:
    """Time a call with each of the first few seeds."""
    return [timed(lambda seed=seed: work(seed)) for seed in range(n_seeds)]


def typical(runs: list[Run]) -> Run:
    """Return the median time, and the worst score."""
    seconds, scores = np.transpose(runs)
    return Run(np.median(seconds), scores.min())


def to_maximum(starts: list[Run], maximum: float, risk: float | None = None) -> Run:
    """Return the expected time of restarting until a start reaches a maximum.

    With a ``risk``, it is the time of so many starts that all miss with at most that
    probability. If none reached the maximum, their own best stands in for it.
    """
    seconds, scores = np.transpose(starts)
    best = np.nanmax(scores)
    share = np.mean(scores > min(maximum, best) - SAME)
    needed = 1 / share
    if risk and share < 1:
        needed = np.ceil(np.log(risk) / np.log1p(-share))
    return Run(seconds.mean() * needed, best)


def figure(value: float) -> str:
    """Write a time or a ratio to three significant digits."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def comparisons(unit: str = "s") -> None:
    """Print the heading for the rows of `compare`."""
    times = f"emlib, {unit}", "Peer", f"Peer, {unit}"
    heading("Work", *times, "Ratio", "Lead", "Target")


def compare(
    work: str, ours: Run, peer: str, theirs: Run | None, target: float | None = None
) -> bool:
    """Print a row, and return False if it misses its target.

    The target is the least ratio of the peer's time to ours, and a lower score than the
    peer's misses it too. ``theirs`` is None if the peer is not installed.
    """
    if theirs is None:
        row(work, figure(ours.seconds), peer, "not installed", "", "", "not measured")
        return True
    ratio, lead = theirs.seconds / ours.seconds, ours.score - theirs.score
    met = target is None or (ratio >= target and lead > -SAME)
    times = figure(ours.seconds), peer, figure(theirs.seconds)
    outcome = "none" if target is None else verdict(figure(target), met)
    row(work, *times, figure(ratio), f"{lead:z.2f}", outcome)
    return met
