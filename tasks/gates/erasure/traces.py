"""The `erasure` rules for what remains of the people."""

from collections.abc import Iterator

import numpy as np

from ....schemas.vision import Box, get_size
from ....vision.operations import blur_image, compute_distance_map, dilate_mask, resize_image, resize_mask, to_lab
from ....vision.people import HELD_LABELS, get_longest_side, select_belongings
from ....vision.surfaces import SurfaceMap
from ...erase.shadows import find_remaining_shadow
from ..base import GateMeasurement, compute_limit_score
from .comparison import Comparison

MAX_PERSON_SIMILARITY = 0.17
MAX_FRAGMENT_PROBABILITY = 0.55
MAX_BYSTANDER_SIZE = 0.2
"""Fraction of the person's height."""
MAX_SHADOW_AREA = 0.03
"""Fraction of the square of the person's height."""
MAX_LIGHTNESS_STEP = 0.65
MAX_LOG_DETAIL_LOSS = 0.6


def measure_detections(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the people and belongings that are still detected at the hole."""
    if not comparison.hole.any():
        return
    photo = comparison.photo
    vicinity = dilate_mask(comparison.hole, 0.05 * comparison.person_height)
    belongings = select_belongings(photo.detections, comparison.people, photo.confidence_threshold)
    bystanders = [box for box in photo.person_boxes if box not in comparison.people]
    window = Box.from_mask(comparison.hole).expand(0.15 * comparison.person_height)
    for label, score, box in comparison.background.detect_in_window(window):
        is_person = label == "person" and all(
            box.intersect(window).compute_iou(other.intersect(window)) < 0.5 for other in bystanders
        )
        is_belonging = label in HELD_LABELS and any(box.compute_iou(other) > 0.3 for other in belongings)
        if (is_person or is_belonging) and box.area >= 16 and vicinity[box.slices].mean() > 0.3:
            limit = (0.65 if is_person else 0.8) * photo.confidence_threshold
            if is_person and score > limit and _is_distant_bystander(box, comparison, window):
                continue
            reason = f"Detector confidence for '{label}' at the inpainted area: {score:.2f}."
            yield GateMeasurement(compute_limit_score(score, limit), reason)


def _is_distant_bystander(box: Box, comparison: Comparison, window: Box) -> bool:
    """Return whether the photo shows a separate small person at `box`, whom only the detection in `window` finds."""
    return get_longest_side(box) < MAX_BYSTANDER_SIZE * comparison.person_height and any(
        label == "person" and box.compute_iou(other) > 0.5
        for label, _, other in comparison.photo.detect_in_window(window)
    )


def measure_remnants(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure how much more a patch near the hole resembles the people, in features and colour, than the scene."""
    photo, patches = comparison.photo, comparison.patches
    photo_features = photo.patch_features
    grid_size = get_size(photo_features)
    vicinity = dilate_mask(comparison.hole, 0.1 * comparison.person_height)
    is_person = resize_mask(photo.get_person_mask(comparison.people), grid_size) > 0.7
    is_scene = resize_mask(vicinity, grid_size) < 0.3
    is_candidate = patches.compute_coverage(vicinity) > 0.3
    if is_person.any() and is_candidate.any() and is_scene.sum() > 10:
        colours = to_lab(resize_image(comparison.background.pixels[patches.window], get_size(patches.features)))
        person_colours = to_lab(resize_image(photo.pixels, grid_size))[is_person]
        same_colour = np.linalg.norm(colours[is_candidate, None] - person_colours, axis=-1) < 10
        candidates = patches.features[is_candidate]
        person_similarity = (candidates @ photo_features[is_person].T).max(1, where=same_colour, initial=0)
        scene_similarity = np.sort(candidates @ photo_features[is_scene].T)[:, -3:].mean(1)
        excess = (person_similarity - scene_similarity).max()
        reason = f"Patch similarity at the inpainted area, to the people minus to the scene: {excess:+.2f}."
        yield GateMeasurement(compute_limit_score(excess, MAX_PERSON_SIMILARITY), reason)


def measure_fragments(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the probability that a fingertip, a strap, a pole or a shadow remains next to the hole."""
    probability = np.sort(comparison.patches.compute_trace_probabilities(comparison.hole), None)[-2:].mean()
    reason = f"Probability of a fragment of the people, a held object or a shadow at the hole: {probability:.2f}."
    yield GateMeasurement(compute_limit_score(probability, MAX_FRAGMENT_PROBABILITY), reason)


def measure_shadows(comparison: Comparison) -> Iterator[GateMeasurement]:
    scenery = np.zeros_like(comparison.hole)
    for detection in comparison.scene_objects:  # with a margin for their own shadows
        scenery[detection.box.expand(0.1 * detection.box.height).slices] = True
    is_ground = resize_image(SurfaceMap.from_image(comparison.photo).ground, comparison.photo.size) > 0.3
    is_true_background = comparison.hole & ~comparison.inpainted
    for person in comparison.people:
        shadow = find_remaining_shadow(comparison.background.pixels, scenery | is_true_background, person)
        area = (shadow & is_ground).sum() / get_longest_side(person) ** 2
        reason = f"Shadow area at the erased person's feet: {area:.3f} of height squared."
        yield GateMeasurement(compute_limit_score(area, MAX_SHADOW_AREA), reason)


def measure_silhouette(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the lightness step along the erased people's contour, and the loss of detail inside it."""
    size = comparison.get_working_size(200)
    lightness = to_lab(resize_image(comparison.background.pixels, size))[..., 0]
    person_mask = resize_mask(comparison.cutout, size) > 0.5
    signed_distance = compute_distance_map(person_mask) - compute_distance_map(~person_mask)
    interior = signed_distance < -2
    ring = (signed_distance > 8) & (signed_distance < 18)
    if not interior.any() or not ring.any():
        return
    normals = np.dstack([*np.gradient(blur_image(signed_distance, 2))])
    gradients = np.dstack([*np.gradient(blur_image(lightness, 1))])
    normal_gradient = (normals * gradients).sum(2) / (np.linalg.norm(normals, axis=2) + 1e-6)
    step = max(abs(np.median(normal_gradient[np.abs(signed_distance - offset) < 1.01])) for offset in range(7))
    yield GateMeasurement(
        compute_limit_score(step, MAX_LIGHTNESS_STEP),
        f"Lightness step across the erased contour: {step:.2f} per pixel.",
    )
    detail = np.abs(lightness - blur_image(lightness, 2))
    ratio = (np.median(detail[interior]) + 0.1) / (np.median(detail[ring]) + 0.1)
    yield GateMeasurement(
        compute_limit_score(-np.log(ratio), MAX_LOG_DETAIL_LOSS),
        f"Fine detail inside the erased contour: {ratio:.0%} of the surrounding level.",
    )
