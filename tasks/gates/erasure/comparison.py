"""The input of the `erasure` rules."""

from dataclasses import dataclass
from functools import cached_property

from ....schemas.vision import Box, Detection, Mask, Size
from ....vision.analyzed_image import AnalyzedImage
from ....vision.hole_patches import HolePatches, get_hole_patches
from ....vision.operations import scale_size
from ....vision.people import get_longest_side
from ...erase.hole import list_scene_objects


@dataclass(frozen=True)
class Comparison:
    photo: AnalyzedImage
    background: AnalyzedImage
    people: list[Box]
    hole: Mask
    """The pixels of `photo` that were replaced."""
    inpainted: Mask
    """The part of `hole` that was synthesised. The rest comes from other frames of a clip."""

    @cached_property
    def person_height(self) -> float:
        return max(map(get_longest_side, self.people))

    @cached_property
    def cutout(self) -> Mask:
        """The people and their belongings, which the source shows."""
        return self.photo.get_label_map(self.people) > 0

    @cached_property
    def scene_objects(self) -> list[Detection]:
        return list_scene_objects(self.photo, self.people)

    @cached_property
    def patches(self) -> HolePatches:
        return get_hole_patches(self.photo, self.background.pixels, self.hole)

    def get_working_size(self, person_height: int) -> Size:
        """Return the image size at which the tallest person is `person_height` pixels tall."""
        return scale_size(self.photo.size, person_height / self.person_height)
