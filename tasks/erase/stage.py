"""The `erase` stage: makes each photo's reverse background, and scores it before any money is spent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...schemas.pairs import GateResult
from ...schemas.settings import Thresholds
from ...schemas.vision import Mask, Pixels
from ...vision.analyzed_image import AnalyzedImage
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..execution.executor import raise_if_invalid
from ..gates import ERASURE, REVISION, Triplet, run_gate
from ..gates.erasure import measure_erasure
from . import get_inpainting_mask, inpaint_people, inpaint_region
from .remnants import find_remnants

STAGE = "Erasing"
ROLES = ["people", "masks", "probes", "inpainting"]


def get_erased_background(photo: AnalyzedImage) -> AnalyzedImage:
    """Return the reverse path's background: the first fill or, if that left traces, a second that includes them."""
    traces = _get_traces(photo)
    if not traces.any():
        return _get_first_background(photo)
    hole = get_inpainting_mask(photo, photo.subjects) | traces
    recipe = ["retouched-background", REVISION]
    return photo.derive_image(recipe, ROLES, lambda: inpaint_region(photo, photo.subjects, photo.pixels, hole))


def score_erasure(photo: AnalyzedImage) -> GateResult:
    """Erase the people and run the `erasure` gate, at its default threshold."""
    traces = _get_traces(photo)
    if not traces.any():
        return _score_first_background(photo)
    gate = replace(ERASURE, measure=partial(measure_erasure, retouched=traces))
    return run_gate(gate, Triplet(photo, get_erased_background(photo), photo), Thresholds())


def _score_first_background(photo: AnalyzedImage) -> GateResult:
    triplet = Triplet(photo, _get_first_background(photo), photo)
    return photo.cache.memoize("first erasure result", lambda: run_gate(ERASURE, triplet, Thresholds()))


def _get_first_background(photo: AnalyzedImage) -> AnalyzedImage:
    """Bystanders are kept, because they are not in the source."""

    def fill() -> Pixels:
        return inpaint_people(photo, photo.subjects, photo.pixels)

    recipe, roles = ["erasure-background"], ["people", "masks", "inpainting"]
    return photo.cache.memoize("first background", lambda: photo.derive_image(recipe, roles, fill))


def _get_traces(photo: AnalyzedImage) -> Mask:
    """Return the region for a second fill. It is empty if the first fill passes, or has a score of 0."""

    def compute_traces() -> Mask:
        result = _score_first_background(photo)
        if result.status != "fail" or not result.score:
            return np.zeros(photo.size[::-1], bool)
        return find_remnants(photo, _get_first_background(photo).pixels, get_inpainting_mask(photo, photo.subjects))

    return photo.cache.get_image(["erasure-traces", REVISION], ROLES, compute_traces) > 0


ERASURE_ANALYSIS = PhotoAnalysis(
    score_erasure,
    GateResult,
    ["erasure-gate", REVISION],
    ROLES,
    is_cacheable=lambda result: result.status != "not_checked",
)


def get_erasure_result(photo: AnalyzedImage, thresholds: Thresholds) -> GateResult:
    """Return what `run_erase` has saved for `photo`, or else compute it."""
    saved = photo.cache.find_value(ERASURE_ANALYSIS.recipe, ERASURE_ANALYSIS.roles, GateResult)
    return (saved or score_erasure(photo)).apply_threshold(thresholds)


def run_erase(photo_ids: Sequence[str], context: StageContext) -> list[tuple[str, GateResult]]:
    """Return each id with its `erasure` result. The background and the score are saved in the cache."""
    results = analyze_photos(STAGE, ERASURE_ANALYSIS, photo_ids, context)
    thresholds = context.settings.gates
    return [(photo_id, raise_if_invalid(results[photo_id]).apply_threshold(thresholds)) for photo_id in photo_ids]
