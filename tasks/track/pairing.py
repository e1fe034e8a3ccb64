"""Pairs the views of one group of people. A target or source that fails a gate is replaced by another frame."""

from functools import cache
from statistics import median, median_high

import numpy as np

from ...schemas.settings import Thresholds
from ...vision.analyzed_image import AnalyzedImage
from ..gates import run_gate
from ..real.backdrop import move_people, remove_scenery
from ..real.background import (
    Background,
    copy_background,
    estimate_damage,
    inpaint_remainder,
    measure_bystander_overlap,
)
from ..real.donors import make_donor
from ..real.drafts import SelectedPair
from ..real.gates import PEOPLE_GATES, make_erasure_gate, make_triplet
from ..real.registration import Donor
from ..real.views import View, measure_outfit_distance, measure_pose_change

MIN_TARGET_CHANGE = 0.6
"""Between two targets, as a fraction of `min_pose_change`."""
NEGLIGIBLE_DAMAGE = 0.5
"""This and the next three are values of `estimate_damage`."""
MAX_DAMAGE = 2
MAX_RECOVERABLE_DAMAGE = 12
"""Beyond it, segmenting the donors' people would not reveal enough."""
MAX_NEAR_MISS_DAMAGE = 4
"""Below it, the frames next to a target that gave no pair are worth trying."""
MAX_BOX_INPAINTED_FRACTION = 0.02
"""If the donors' boxes leave more to inpaint, their people are segmented."""
MAX_FAILED_TARGETS = 3
"""A group is abandoned if its first targets, this many, are all beyond MAX_RECOVERABLE_DAMAGE."""
MAX_BYSTANDER_OVERLAP = 0.15
DONOR_OFFSETS = (1, 2, 4, 7, 12, 23)
"""In samples, before and after the target. Near frames register best, and distant ones reveal most."""
MAX_OUTFIT_DISTANCE = 16
SOURCES_PER_TARGET = 2


class GroupPairer:
    """Views are indexed as `frames`, of which the first `sample_count` are samples and the others context."""

    def __init__(
        self,
        frames: list[AnalyzedImage],
        sample_count: int,
        min_pose_change: float,
        thresholds: Thresholds,
    ) -> None:
        self._frames = frames
        self._sample_count = sample_count
        self._views: dict[int, View] = {}
        self._min_pose_change = min_pose_change
        self._thresholds = thresholds
        self._damages: dict[int, float] = {}
        self._get_change = cache(self._measure_change)
        self._are_donors_segmented = False
        self._get_donor = cache(self._make_donor)

    def add_views(self, views: dict[int, View]) -> list[int]:
        """Return those of `views` that have a source in another pose, and so can be targets, in order."""
        self._views |= views
        self._get_donor.cache_clear()
        return [target for target in views if self._list_sources(target)]

    def select_pairs(self, targets: list[int], pair_count: int, allow_flawed: bool) -> list[SelectedPair]:
        """Return up to `pair_count` flawless pairs. If there is none and `allow_flawed`, return the least damaged."""
        pairs: list[SelectedPair] = []
        flawed: list[tuple[float, int, Background]] = []

        def is_needed(target: int) -> bool:
            min_change = MIN_TARGET_CHANGE * self._min_pose_change
            return len(pairs) < pair_count and all(
                self._get_change(pair.target_index, target) >= min_change for pair in pairs
            )

        for target in filter(is_needed, targets):
            if measure_bystander_overlap(self._views[target]) < MAX_BYSTANDER_OVERLAP:
                background, damage = self._copy_background(target)
                self._damages[target] = damage
                if damage >= NEGLIGIBLE_DAMAGE:
                    flawed.append((damage, target, background))
                elif pair := self._make_pair(target, background, pairs):
                    pairs.append(pair)
            if not pairs and len(flawed) >= MAX_FAILED_TARGETS and min(flawed)[0] >= MAX_RECOVERABLE_DAMAGE:
                break
        if allow_flawed and not pairs:
            for damage, target, background in sorted(flawed):
                if damage < MAX_DAMAGE and (pair := self._make_pair(target, background, [])):
                    return [pair]
        return pairs

    def find_near_miss(self) -> int | None:
        """Return the tried target with the least damage, or None if it is MAX_NEAR_MISS_DAMAGE or more."""
        targets = [target for target, damage in self._damages.items() if damage < MAX_NEAR_MISS_DAMAGE]
        return min(targets, key=self._damages.__getitem__, default=None)

    def _measure_change(self, source: int, target: int) -> float:
        """Return the change of pose that at least half of the people reach."""
        descriptors = self._views[source].descriptors, self._views[target].descriptors
        return median_high(map(measure_pose_change, *descriptors, strict=True))

    def _list_sources(self, target: int) -> list[int]:
        return [
            source
            for source, view in self._views.items()
            if source != target
            and self._get_change(source, target) >= self._min_pose_change
            and _is_same_group(view, self._views[target])
        ]

    def _copy_background(self, target: int) -> tuple[Background, float]:
        """Return the background and its damage. Donors are segmented only once their boxes have hidden too much."""
        neighbours = np.clip(target + np.outer((-1, 1), DONOR_OFFSETS), 0, self._sample_count - 1).ravel().tolist()
        indices = {*neighbours, *self._views, *range(self._sample_count, len(self._frames))} - {target}
        donors = [self._get_donor(index, self._are_donors_segmented) for index in sorted(indices)]
        background = copy_background(self._views[target], donors)
        damage = estimate_damage(background, self._views[target])
        is_recoverable = background.inpainted_fraction > MAX_BOX_INPAINTED_FRACTION and damage < MAX_RECOVERABLE_DAMAGE
        if self._are_donors_segmented or not is_recoverable:
            return background, damage
        self._are_donors_segmented = True
        return self._copy_background(target)

    def _make_donor(self, index: int, is_segmented: bool) -> Donor:
        frame = self._frames[index]
        subjects = View(frame, frame.subjects) if is_segmented and frame.subjects else None
        return make_donor(frame, self._views.get(index, subjects))

    def _make_pair(self, target: int, copied: Background, pairs: list[SelectedPair]) -> SelectedPair | None:
        """Return the pair of `target` with its best source on a plain backdrop, or None if a gate rejects it."""
        view = self._views[target]
        background = inpaint_remainder(copied, view)
        background_image = view.image.analyze_other(background.pixels)
        erasure = make_erasure_gate(view.people, background.fill_map, background.seam_error)
        triplet = make_triplet(view.image, background_image, view.image, view.people)
        if run_gate(erasure, triplet, self._thresholds).status == "fail":
            return None
        for source in self._rank_sources(target, background_image, pairs)[:SOURCES_PER_TARGET]:
            source_view = self._views[source]
            pixels = move_people(source_view, remove_scenery(source_view, background_image), None)
            triplet = make_triplet(view.image.analyze_other(pixels), background_image, view.image, view.people)
            if all(run_gate(gate, triplet, self._thresholds).status != "fail" for gate in PEOPLE_GATES):
                return SelectedPair(source, target, source_view.people, view.people, background)
        return None

    def _rank_sources(self, target: int, background: AnalyzedImage, pairs: list[SelectedPair]) -> list[int]:
        """Return the sources that carry what `target` does. The best is large, unused and in a distant pose."""
        target_view = self._views[target]
        fractions = {index: view.measure_belongings(view.cutout) for index, view in self._views.items()}
        # An object that the target or most frames lack is often a piece of scenery.
        carried_fraction = min(
            target_view.measure_belongings(remove_scenery(target_view, background)), median(fractions.values())
        )
        scores = {}
        for source in self._list_sources(target):
            if fractions[source] >= 0.3 * carried_fraction - 0.01:
                repeat_count = sum(pair.source_index == source or pair[:2] == (target, source) for pair in pairs)
                penalty = 2**repeat_count * (1 + 40 * max(fractions[source] - carried_fraction, 0))
                scores[source] = self._get_change(source, target) * int(self._views[source].cutout.sum()) / penalty
        return sorted(scores, key=lambda source: -scores[source])


def _is_same_group(source: View, target: View) -> bool:
    """Guard against a track that has jumped to another person, and against an undetected mount."""
    outfit_distance = max(map(measure_outfit_distance, source.descriptors, target.descriptors, strict=True))
    return outfit_distance <= MAX_OUTFIT_DISTANCE and len(source.mounts) == len(target.mounts)
