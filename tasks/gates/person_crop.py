"""One person of an image: their mask and patch features."""

from functools import cached_property

import numpy as np

from ...schemas.vision import Box, Mask, Pixels
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import to_grayscale
from ...vision.person_patches import PersonPatches

MIN_FEET_FRACTION = 0.02
"""Feet in view are about 0.06 of the body's area."""
MAX_SEATED_HEIGHT = 0.85


class PersonCrop:
    """All coordinates are those of `image`."""

    def __init__(self, image: AnalyzedImage, people: list[Box], person: Box, greyscale: bool = False) -> None:
        self.image = image
        labels = image.get_label_map(people)
        self.mask: Mask = labels == people.index(person) + 1
        if self.mask.sum() <= 0.05 * person.area:  # segmentation failed, so use the box
            self.mask[person.expand(1).slices] = True
        self.occluded: Mask = (labels > 0) & ~self.mask
        """Pixels that show another person or a carried object."""
        self.box = Box.from_mask(self.mask)
        self.size = 2 * float(np.sqrt(self.mask.sum()))
        """About the person's standing height in pixels, in any pose, if their whole body is visible."""
        self.pixels: Pixels = np.dstack([to_grayscale(image.pixels)] * 3) if greyscale else image.pixels
        self.patches = PersonPatches.from_mask(self.pixels, self.mask, image.models.probes)

    @cached_property
    def colours(self) -> Pixels:
        """(n, 3) uint8 RGB: a regular sample of the person's pixels."""
        return self.pixels[self.mask][::7]

    @property
    def has_visible_feet(self) -> bool:
        """Whether feet are in view. They may touch the image's bottom edge."""
        return bool(self.patches.select_parts("feet").sum() > MIN_FEET_FRACTION * self.patches.coverage.sum())

    @property
    def is_compact(self) -> bool:
        """Whether the body is much shorter than when standing, as when seated."""
        return self.box.height < MAX_SEATED_HEIGHT * self.size

    def is_truncated(self, edge: str) -> bool:
        """Return whether the mask touches the image's `edge`: "top", "bottom", "left" or "right"."""
        image_box = Box(0, 0, *self.image.size)
        return abs(getattr(self.box, edge) - getattr(image_box, edge)) < 0.015 * max(self.image.size)

    @cached_property
    def contact_box(self) -> Box:
        """The bounding box of the lowest part of the mask, on which the person rests."""
        top = round(self.box.bottom - 0.1 * self.size)
        return Box.from_mask(self.mask[max(top, 0) :]).translate(0, max(top, 0))

    @property
    def contact_line(self) -> Box:
        """The bottom edge of `contact_box`."""
        return self.contact_box._replace(top=self.box.bottom)
