"""Gate: a background keeps the target's scenery, and has no trace of the erased people.

It takes the real photo as the target, so it can run before any paid call.
"""

from ....schemas.settings import Thresholds
from ....schemas.vision import Mask
from ...erase import get_inpainting_mask
from ..base import Gate, GateMeasurement, Triplet, select_lowest_score
from . import damage, traces
from .comparison import Comparison

RULES = (
    damage.measure_area,
    damage.measure_cut_objects,
    damage.measure_lost_scenery,
    traces.measure_shadows,
    traces.measure_silhouette,
    damage.measure_broken_edges,
    damage.measure_novelty,
    traces.measure_remnants,
    traces.measure_fragments,
    traces.measure_detections,
)
"""The cheapest first. The detector takes as long as all the others, and so runs only if they pass."""


def measure_erasure(triplet: Triplet, retouched: Mask | bool = False) -> GateMeasurement:
    """`retouched` masks what was inpainted in addition to the people's hole."""
    photo = triplet.target
    if not photo.subjects:
        return GateMeasurement(0, "The photo has no foreground person.")
    hole = get_inpainting_mask(photo, photo.subjects) | retouched
    comparison = Comparison(photo, triplet.background, photo.subjects, hole, hole)
    measurements: list[GateMeasurement] = []
    for rule in RULES:
        score = select_lowest_score(measurements).score
        if score == 0 or (rule is traces.measure_detections and score < Thresholds().erasure):
            break
        measurements += rule(comparison)
    return select_lowest_score(measurements)


GATE = Gate("erasure", measure_erasure)
