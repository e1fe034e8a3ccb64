"""Removal of people from a photo, together with their belongings and shadows."""

import numpy as np

from ...schemas.vision import Box, Mask, Pixels, get_size
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import resize_mask
from .fill import fill_hole
from .hole import compute_inpainting_mask, list_scene_objects


def get_inpainting_mask(photo: AnalyzedImage, people: list[Box]) -> Mask:
    """Return the cached inpainting mask for `people`, (height, width) bool at the size of `photo`."""
    roles = ["people", "masks"]
    return photo.cache.get_image(["erasure-hole", people], roles, lambda: compute_inpainting_mask(photo, people)) > 0


def inpaint_people(photo: AnalyzedImage, people: list[Box], original: Pixels) -> Pixels:
    """Inpaint `people` in `original`, (height, width, 3) uint8 RGB, which is `photo` at the same or a larger size."""
    return inpaint_region(photo, people, original, get_inpainting_mask(photo, people))


def inpaint_region(photo: AnalyzedImage, people: list[Box], image: Pixels, hole: Mask) -> Pixels:
    """Inpaint `hole`, at the size of `photo`, in `image`. The objects of `photo` other than `people` are not copied."""
    avoid = np.zeros_like(hole)
    for detection in list_scene_objects(photo, people):
        # Only an object that the hole cuts, such as a bench, may be copied into it.
        if detection.label == "person" or not hole[detection.box.slices].any():
            avoid[detection.box.slices] = True
    hole, avoid = (resize_mask(mask, get_size(image)) > 0.5 for mask in (hole, avoid))
    return fill_hole(image, hole, avoid, photo.models.inpainting)
