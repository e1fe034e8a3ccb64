"""Gate: the target has as many foreground people as the source."""

from ...schemas.text import format_count
from .base import Gate, GateMeasurement, Triplet


def measure_person_count(triplet: Triplet) -> GateMeasurement:
    expected_count = len(triplet.source.subjects)
    actual_count = len(triplet.inserted)
    score = min(expected_count, actual_count) / max(expected_count, actual_count, 1)
    reason = f"The photo has {format_count(expected_count, 'person', 'people')}; the composite has {actual_count}."
    return GateMeasurement(score, reason)


GATE = Gate("person_count", measure_person_count, "Show each person exactly once, and add nobody else.")
