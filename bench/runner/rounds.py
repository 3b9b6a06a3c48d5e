"""Runs cases in interleaved rounds, so that a slow spell of the machine falls on all of them alike."""

import random
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Sample = Mapping[str, float]
"""What one run of one case measured, by name."""


@dataclass(frozen=True)
class Options:
    """The command line. Where a value is None, the suite chooses."""

    rounds: int | None
    seconds: float | None
    only: re.Pattern[str]
    quick: bool


@dataclass(frozen=True)
class Figure:
    """One measure of one case, with a value for each round."""

    values: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __truediv__(self, other: "Figure") -> "Figure":
        """Divides round by round, which cancels the machine's drift between rounds."""
        return Figure(tuple(a / b for a, b in zip(self.values, other.values, strict=True)))

    def __str__(self) -> str:
        """The median, then the lowest and highest round."""
        if len(set(self.values)) == 1:
            return rounded(self.median)
        return f"{rounded(self.median)} ({rounded(min(self.values))} to {rounded(max(self.values))})"


Results = dict[tuple[str, str], dict[str, Figure]]
"""The figures of each case, for cases that are a load and a contender."""


def rounded(value: float) -> str:
    """Three significant digits, which is more than any figure here repeats to."""
    return f"{float(f'{value:.3g}'):,.10g}"


def interleave(
    cases: Mapping[Key, Callable[[], Sample]], options: Options, rounds: int = 5
) -> dict[Key, dict[str, Figure]]:
    """Runs every case once a round, in a new order each time. Cases that `--only` leaves out have no result.

    A case's label, for `--only` and progress, is its key, with the parts of a tuple joined by slashes.
    """
    chosen = [key for key in cases if options.only.search(label(key))]
    values: dict[Key, dict[str, list[float]]] = {key: defaultdict(list) for key in chosen}
    rounds = options.rounds or rounds
    for number in range(1, rounds + 1):
        for key in random.Random(number).sample(chosen, len(chosen)):
            sample = cases[key]()
            for name, value in sample.items():
                values[key][name].append(value)
            shown = ", ".join(f"{name} {rounded(value)}" for name, value in sample.items())
            progress(f"[{number}/{rounds}] {label(key)}: {shown}")
    return {key: {name: Figure(tuple(each)) for name, each in values[key].items()} for key in chosen}


def label(key: Hashable) -> str:
    return "/".join(map(str, key)) if isinstance(key, tuple) else str(key)


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def require(condition: bool, problem: str) -> None:
    """Stops the run when a contender did not do its work, since its figures would mean nothing."""
    if not condition:
        raise SystemExit(f"bench: {problem}")
