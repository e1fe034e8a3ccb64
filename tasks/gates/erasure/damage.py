"""The `erasure` rules for scenery that was lost, cut or smeared."""

from collections.abc import Iterator

import numpy as np

from ....models.edge_completion import EdgeCompletion
from ....vision.operations import (
    average_channels,
    blur_image,
    compute_distance_map,
    open_mask,
    reduce_channels,
    resize_image,
    resize_mask,
)
from ...erase.reflections import find_reflection
from ..base import GateMeasurement, compute_limit_score
from .comparison import Comparison

MAX_INPAINTED_FRACTION = 0.45
MAX_OBJECT_COVERAGE = 0.25
MAX_IRREGULAR_OBJECT_COVERAGE = 0.06
"""Fractions of an object's box. The second is for `IRREGULAR_LABELS`, whose hidden parts cannot be copied."""
IRREGULAR_LABELS = frozenset(
    {"person", "bicycle", "motorcycle", "fire hydrant", "stop sign", "parking meter", "traffic light", "clock"}
    | {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}
)
MAX_LOST_AREA = 0.006
"""Fraction of the square of the person's height."""
MAX_BROKEN_EDGE_LENGTH = 0.7
"""Fraction of the person's height."""
MAX_MEAN_NOVELTY = 0.17
MAX_PEAK_NOVELTY = 0.3
"""Cosine distances of DINOv2-small."""


def measure_area(comparison: Comparison) -> Iterator[GateMeasurement]:
    fraction = comparison.inpainted.mean()
    score = compute_limit_score(fraction, MAX_INPAINTED_FRACTION)
    yield GateMeasurement(score, f"Inpainted area: {fraction:.0%} of the image.")


def measure_cut_objects(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the inpainted part of each detected object. A pair that lost one would train a model to add objects."""
    for label, _, box in comparison.scene_objects:
        window = comparison.inpainted[box.slices]
        if window.any():
            limit = MAX_IRREGULAR_OBJECT_COVERAGE if label in IRREGULAR_LABELS else MAX_OBJECT_COVERAGE
            reason = f"Inpainted fraction of the object '{label}': {window.mean():.0%}."
            yield GateMeasurement(compute_limit_score(window.mean(), limit), reason)


def measure_lost_scenery(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the area, away from people and reflections, where the photo is not just the background in shadow."""
    height = 120
    size = comparison.get_working_size(height)
    photo, background = (
        np.log(blur_image(resize_image(image.pixels, size), 1) + 25)
        for image in (comparison.photo, comparison.background)
    )
    darkness = background - photo
    lowest, highest = reduce_channels(np.minimum, darkness), reduce_channels(np.maximum, darkness)
    is_different = (highest < -0.25) | (highest - lowest > 0.2 + 0.5 * average_channels(darkness).clip(0))
    reflections = [find_reflection(comparison.photo.pixels, comparison.cutout, person) for person in comparison.people]
    distances = compute_distance_map(resize_mask(np.any([comparison.cutout, *reflections], 0), size) > 0.05)
    lost = is_different & (resize_mask(comparison.inpainted, size) > 0.5) & (distances > 3)
    area = open_mask(lost, 1).sum() / height**2
    reason = f"Scenery in the target but not in the background: {area:.3f} of height squared."
    yield GateMeasurement(compute_limit_score(area, MAX_LOST_AREA), reason)


def measure_broken_edges(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the photo's straight edges that enter the inpainted area and neither leave it nor meet another."""
    if comparison.inpainted.any():
        completion = EdgeCompletion(comparison.background.pixels, comparison.inpainted)
        # The outline of an object may end behind a person. A thin line rarely does, so it counts twice.
        lengths = [
            end.length * min(end.contrast / 100, 1) * (2 if end.is_thin_line else 1)
            for end in completion.unresolved
            if end.is_clean
        ]
        length = sum(lengths) / completion.scale / comparison.person_height
        reason = f"Straight edges that end in the inpainted area: {length:.2f} of the person's height."
        yield GateMeasurement(compute_limit_score(length, MAX_BROKEN_EDGE_LENGTH), reason)


def measure_novelty(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure how unlike the rest of the scene the patches at the inpainted area are.

    Smears raise the mean. A fragment, or a unique object that the hole has cut, raises the peak.
    """
    coverage = comparison.patches.compute_coverage(comparison.inpainted)
    if not (coverage > 0.3).any():
        return
    novelty = comparison.patches.compute_novelty(coverage)
    mean = novelty[coverage > 0.3].mean()
    peak = blur_image(novelty * (coverage > 0.3), 1).max()
    for name, value, limit in (("Mean", mean, MAX_MEAN_NOVELTY), ("Peak", peak, MAX_PEAK_NOVELTY)):
        reason = f"{name} feature distance from the inpainted area to the rest of the scene: {value:.2f}."
        yield GateMeasurement(compute_limit_score(value, limit), reason)
