"""The gate interface and its scoring functions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .triplet import Triplet


class GateMeasurement(NamedTuple):
    score: float
    """From 0 to 1; higher is better."""
    reason: str
    """The measured quantity and its value. It must read correctly whether the gate passes or fails."""


@dataclass(frozen=True)
class Gate:
    name: str
    measure: Callable[[Triplet], GateMeasurement]
    hint: str = ""
    """Appended to the prompt when a composite that failed this gate is regenerated."""


def compute_limit_score(value: Any, limit: float) -> float:
    """Map `value` linearly to a score: 1 at 0 or less, 0.5 at `limit`, and 0 at twice `limit` or more."""
    return min(max(1 - float(value) / limit / 2, 0), 1)


def select_lowest_score(
    findings: Iterable[GateMeasurement], default_reason: str = "No person to measure."
) -> GateMeasurement:
    """Return the finding with the lowest score, or a score of 1 with `default_reason` if `findings` is empty."""
    return min(findings, key=lambda finding: finding.score, default=GateMeasurement(1, default_reason))
