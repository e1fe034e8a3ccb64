"""The rule of the `body` gate that applies the `anatomy` probe to each patch of a person."""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from ...models.probes import compute_logits
from ...schemas.vision import Floats
from ...vision.person_patches import PARTS, PersonPatches
from .base import GateMeasurement

DEFECTS = (
    "a missing head",
    "a missing leg",
    "missing lower legs",
    "an extra leg",
    "an extra arm",
    "an extra head",
    "a detached part",
    "a melted part",
    "a misshapen head",
    "a broken knee",
    "a stretched body",
)
"""The outputs of the probe."""
DEFECT_PATCH_COUNT = 4
MEDIAN_LOGIT = -6
"""Of each defect, on intact people."""
SOURCE_DISCOUNT = 0.25
COUNTED_PARTS = (("head",), ("hands",), ("forearms", "hands"), ("feet",), ("shins", "feet"))
MAX_INSTANCE_COUNT = 3
"""One more than a body has of any of COUNTED_PARTS."""
MIN_INSTANCE_PROBABILITY = 0.4


def measure_anatomy(source: PersonPatches, target: PersonPatches) -> GateMeasurement:
    """The probe is calibrated so that 1% of real people have a defect with a logit above 0."""
    source_logits, target_logits = (
        pool_defect_logits(compute_logits("anatomy", describe_anatomy(person))) for person in (source, target)
    )
    logits = discount_source(source_logits, target_logits)
    return GateMeasurement(
        float(scipy.special.expit(-logits.max())),
        f"The likeliest defect is {DEFECTS[logits.argmax()]}, at log odds {logits.max():+.1f}.",
    )


def discount_source(source_logits: Floats, target_logits: Floats) -> Floats:
    """Lower the logit of a defect that the real person also suggests, as a hood or a long skirt does."""
    return target_logits - SOURCE_DISCOUNT * np.maximum(source_logits - MEDIAN_LOGIT, 0)


def pool_defect_logits(logits: Floats) -> Floats:
    """Reduce (patches, defects) `logits` to each defect's mean over its worst patches."""
    return np.sort(logits, 0)[-DEFECT_PATCH_COUNT:].mean(0)


def describe_anatomy(person: PersonPatches) -> Floats:
    """Return the probe's input for the patches on and near the person, (patches, channels) float32.

    Each patch has its features, the silhouette and the parts around it, and a description of the whole body.
    """
    areas = person.part_probabilities * person.coverage[..., None]
    silhouette = sliding_window_view(np.pad(person.coverage, 2, "edge"), (5, 5)).reshape(*person.coverage.shape, -1)
    nearby_areas = [scipy.ndimage.uniform_filter(areas, side, mode="constant", axes=(0, 1)) for side in (3, 7)]
    layers = [person.features, person.intermediate_features, silhouette, person.part_probabilities, *nearby_areas]
    patches = np.dstack(layers)[person.near_person]
    shares = np.sqrt([*areas.sum((0, 1)) / areas.sum(), *map(person.compute_part_fraction, PARTS)])
    body = np.concatenate([shares, *(_describe_instances(person, parts) for parts in COUNTED_PARTS)])
    return np.hstack([patches, np.tile(body, (len(patches), 1))], dtype=np.float32)


def _describe_instances(person: PersonPatches, parts: tuple[str, ...]) -> Floats:
    """Return the sizes of the largest separate regions that show `parts`, and their highest peaks of probability."""
    # A hand covers about a third of a patch.
    probabilities = person.compute_part_probability(*parts) * np.minimum(3 * person.coverage, 1)
    labels, _ = scipy.ndimage.label(probabilities > MIN_INSTANCE_PROBABILITY, np.ones((3, 3)))  # pyright: ignore
    sizes = np.sqrt(np.bincount(labels.ravel(), probabilities.ravel())[1:])
    peaks = probabilities[probabilities == scipy.ndimage.maximum_filter(probabilities, 3)]
    return np.concatenate(
        [np.sort(np.pad(values, (MAX_INSTANCE_COUNT, 0)))[-MAX_INSTANCE_COUNT:] for values in (sizes, peaks)]
    )
