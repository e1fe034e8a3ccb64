"""The input of a gate, with cached intermediate results that several gates share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from ...schemas.vision import Box, Floats, Mask, Pixels
from ...vision.alignment import align_composite
from ...vision.analyzed_image import PATCH_INPUT_SIDE, AnalyzedImage
from ...vision.operations import (
    compute_distance_map,
    dilate_mask,
    limit_size,
    open_mask,
    resize_image,
    resize_mask,
    to_lab,
)
from ...vision.people import get_longest_side
from .change_map import ChangeMap
from .correspondence import PersonCorrespondence
from .inserted_people import find_inserted_people
from .person_crop import PersonCrop


class Triplet:
    def __init__(
        self, source: AnalyzedImage, background: AnalyzedImage, target: AnalyzedImage, registered: bool = True
    ) -> None:
        self.source = source
        self.background = background
        self.target = target
        self.registered = registered
        """Whether the target was registered to the background."""
        self.uncorrected_target = target
        """The target without the correction of local drift, for metrics that must see the model's own distortion."""
        self._measurements: dict[Callable[..., Any], Any] = {}

    @classmethod
    def from_unaligned(cls, source: AnalyzedImage, scene: Pixels, composite: Pixels) -> Self:
        """Build a triplet by aligning `composite` to `scene`. Both are (height, width, 3) uint8 RGB, of any size."""
        aligned = align_composite(scene, composite)
        background, target = map(source.analyze_other, (aligned.background, aligned.target))
        triplet = cls(source, background, target, aligned.registered)
        triplet.uncorrected_target = source.analyze_other(aligned.uncorrected_target)
        return triplet

    def measure_once[T](self, measure: Callable[[Self], T]) -> T:
        if measure not in self._measurements:
            self._measurements[measure] = measure(self)
        return self._measurements[measure]

    @cached_property
    def change_map(self) -> ChangeMap:
        return ChangeMap.from_images(self.background.pixels, self.target.pixels)

    @cached_property
    def inserted(self) -> list[Box]:
        """Boxes of the target's foreground people, excluding bystanders present in the background."""
        return find_inserted_people(self.background, self.target, self.change_map, len(self.source.subjects))

    @cached_property
    def target_crops(self) -> list[PersonCrop]:
        return [PersonCrop(self.target, self.inserted, box) for box in self.inserted]

    @cached_property
    def correspondences(self) -> list[PersonCorrespondence]:
        """The optimal one-to-one assignment between the source's people and the inserted people."""
        # People are expected to lose their colour in a greyscale scene.
        greyscale = float(to_lab(limit_size(self.target.pixels, 128))[..., 1:].std((0, 1)).sum()) < 2
        source_crops = [PersonCrop(self.source, self.source.subjects, box, greyscale) for box in self.source.subjects]
        table = [[PersonCorrespondence(source, target) for target in self.target_crops] for source in source_crops]
        costs = np.array([[-correspondence.comparison.match_logit for correspondence in row] for row in table])
        rows, columns = scipy.optimize.linear_sum_assignment(costs.reshape(len(source_crops), len(self.target_crops)))
        return [table[row][column] for row, column in zip(rows, columns, strict=True)]

    @cached_property
    def inserted_mask(self) -> Mask:
        """The inserted people and their belongings, at the size of `change_map`."""
        return resize_mask(self.target.get_label_map(self.inserted) > 0, self.change_map.size) > 0.1

    @cached_property
    def person_distances(self) -> Floats:
        """The distance of each pixel of `change_map` from `inserted_mask`, in lengths of the largest person."""
        if not self.inserted_mask.any():
            return np.full(self.inserted_mask.shape, np.inf)
        length = max(map(get_longest_side, self.inserted)) * self.change_map.scale
        return compute_distance_map(self.inserted_mask) / length

    @cached_property
    def feature_distances(self) -> Floats:
        """The cosine distance between the patch features of target and background, at the size of `change_map`.

        It is about 0.1 where an object was only repainted, and over 0.4 where it became something else.
        """
        background, target = (image.get_patch_features(PATCH_INPUT_SIDE) for image in (self.background, self.target))
        return resize_image(1 - (background * target).sum(2, dtype=np.float32), self.change_map.size)

    @cached_property
    def light_effects(self) -> Mask:
        """Pixels of `change_map` whose change, if any, can be a shadow or a reflection of the people."""
        change_map = self.change_map
        reflection_region = np.zeros_like(self.inserted_mask)
        shadow_region = np.zeros_like(self.inserted_mask)
        for person in self.inserted:
            box = person.scale(change_map.scale, change_map.scale)
            reflection_box = Box(box.left, box.bottom - 0.1 * box.height, box.right, box.bottom + box.height)
            reflection_region[reflection_box.expand(2).slices] = True
            shadow_region[box.expand(1.5 * get_longest_side(box)).slices] = True
        return (shadow_region & change_map.shaded) | (reflection_region & change_map.detail_preserved)

    @cached_property
    def unexplained_change(self) -> Mask:
        """Changed pixels other than the people and their shadows and reflections, at the size of `change_map`."""
        change_map = self.change_map
        explained = dilate_mask(self.inserted_mask, 1) | self.light_effects
        # A new edge affects the texture measure up to 7 px away.
        edge_region = dilate_mask(self.inserted_mask | (explained & open_mask(change_map.colour_changed, 1)), 7)
        return (change_map.colour_changed & ~dilate_mask(explained, 1)) | (change_map.texture_changed & ~edge_region)
