"""Gate: the target shows the source's people, by the clothes on each body part and, if possible, by face."""

from collections.abc import Iterator

import numpy as np
import scipy

from ...vision.person_patches import REGIONS
from .base import Gate, GateMeasurement, Triplet, compute_limit_score, select_lowest_score

MIN_MATCH_LOGIT = -0.9
"""In cross-validation, between 1% and 2% of real people in another pose are below it."""
MIN_MATCH_LOGIT_WITH_FACES = -3
"""Applies if every face matches, so that only other clothes fail."""
LOGIT_RANGE = 5
MIN_FACE_COSINE = 0.25
UPPER_BODY = REGIONS.index(("torso", "upper arms"))
MAX_UPPER_BODY_DISTANCE = 11
"""In CIELAB units. Fewer than 0.5% of real people in another pose exceed it."""
MIN_UPPER_BODY_AREA = 20
MAX_HEAD_AREA = 50
"""In patches, of about 90 on a person. In a head shot, hair can be mistaken for the upper body."""


def measure_identity(triplet: Triplet) -> GateMeasurement:
    if not triplet.correspondences:
        return GateMeasurement(0, "No person to compare.")
    return select_lowest_score([_measure_resemblance(triplet), *_measure_upper_body_colours(triplet)])


def _measure_upper_body_colours(triplet: Triplet) -> Iterator[GateMeasurement]:
    """The probe sums evidence over the body, so it misses a top of another colour if the other parts match."""
    for correspondence in triplet.correspondences:
        is_head_shot = correspondence.source.patches.select_parts("head").sum() > MAX_HEAD_AREA
        if not is_head_shot and correspondence.comparison.get_shared_area(UPPER_BODY) >= MIN_UPPER_BODY_AREA:
            distance = correspondence.comparison.compute_colour_distance(UPPER_BODY)
            reason = f"Colour distance from the source's upper body: {distance:.0f} CIELAB units."
            yield GateMeasurement(compute_limit_score(distance, MAX_UPPER_BODY_DISTANCE), reason)


def _measure_resemblance(triplet: Triplet) -> GateMeasurement:
    logit = min(correspondence.comparison.match_logit for correspondence in triplet.correspondences)
    score = _compute_clothing_score(logit, MIN_MATCH_LOGIT)
    reason = f"Log odds of the same clothes and hair as in the source: {logit:+.1f}"
    if not triplet.source.models.has_role("faces"):
        return GateMeasurement(score, f"{reason}.")
    source_faces = triplet.source.get_face_embeddings(triplet.source.subjects)
    target_faces = triplet.target.get_face_embeddings(triplet.inserted)
    if not len(source_faces) or not len(target_faces):
        return GateMeasurement(score, f"{reason}; no face is large enough to compare in both images.")
    cosines = source_faces @ target_faces.T
    matched = cosines[scipy.optimize.linear_sum_assignment(cosines, maximize=True)]
    if len(matched) == len(triplet.correspondences) and matched.min() > 1.5 * MIN_FACE_COSINE:
        score = _compute_clothing_score(logit, MIN_MATCH_LOGIT_WITH_FACES)
    face_score = float(np.interp(matched.min(), (0, MIN_FACE_COSINE, 1), (0, 0.5, 1)))
    return GateMeasurement(min(score, face_score), f"{reason}; faces are at cosine similarity {matched.min():.2f}.")


def _compute_clothing_score(logit: float, min_logit: float) -> float:
    return float(np.interp(logit - min_logit, (-LOGIT_RANGE, LOGIT_RANGE), (0, 1)))


GATE = Gate(
    "identity", measure_identity, "Keep each person's face, hair, build and clothes exactly as in the first image."
)
