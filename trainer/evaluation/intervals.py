"""95% bootstrap intervals of a mean."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ...schemas.cases import Interval, ScoredCase
from .metrics import METRICS

RESAMPLE_COUNT = 2000


class Mean(NamedTuple):
    value: float
    interval: Interval | None
    """None if all cases have the same source photo, which is the unit of resampling."""


def compute_mean(cases: Sequence[ScoredCase], name: str) -> Mean | None:
    values = [(case.source_id, getattr(case, name)) for case in cases if getattr(case, name) is not None]
    return _bootstrap_mean(values, METRICS[name].is_percent)


def compute_paired_difference(first: Sequence[ScoredCase], second: Sequence[ScoredCase], name: str) -> Mean | None:
    """Return the mean of metric `name` in `second` minus that in `first`, over the inputs present in both."""
    first_values = _group_values_by_inputs(first, name)
    second_values = _group_values_by_inputs(second, name)
    differences = [
        (key[0], fmean(second_values[key]) - fmean(first_values[key])) for key in first_values if key in second_values
    ]
    return _bootstrap_mean(differences, is_percent=False)


def _group_values_by_inputs(cases: Sequence[ScoredCase], name: str) -> dict[tuple[str | None, str | None], list[float]]:
    values = defaultdict(list)
    for case in cases:
        value = getattr(case, name)
        if value is not None:
            values[case.source_id, case.background_id].append(value)
    return values


def _bootstrap_mean(values: list[tuple[str | None, float]], is_percent: bool) -> Mean | None:
    """Resample `values`, pairs of source id and value, by source id: outputs of one source are not independent."""
    if not values:
        return None
    source_ids, metric_values = zip(*values, strict=True)
    groups = np.unique(np.array(source_ids, str), return_inverse=True)[1]
    sums = np.bincount(groups, metric_values)
    counts = np.bincount(groups)
    mean = fmean(metric_values)
    if len(counts) < 2:
        return Mean(mean, None)
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(counts), size=len(counts)) for _ in range(RESAMPLE_COUNT))
    low, high = np.quantile([sums[indices].sum() / counts[indices].sum() for indices in resamples], [0.025, 0.975])
    if is_percent and mean in (0, 100):  # the bootstrap interval has zero width, so use the exact binomial bound
        margin = 100 * (1 - 0.025 ** (1 / len(counts)))
        low = max(mean - margin, 0)
        high = min(mean + margin, 100)
    return Mean(mean, Interval(low=round(low, 4), high=round(high, 4), cases=len(values)))
