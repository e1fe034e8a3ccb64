"""People in one frame or photo, and how two such views differ in pose and in outfit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ...schemas.records import Record
from ...schemas.vision import Box, Detection, Floats, Mask, Pixels
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import dilate_mask, limit_size, resize_mask, to_lab
from ...vision.people import get_longest_side
from ..erase import get_inpainting_mask
from ..erase.hole import list_scene_objects
from ..screen.checks import measure_sharpness

SILHOUETTE_SIDE = 128
SILHOUETTE_AREA = 1600
MAX_SILHOUETTE_SHIFT = 6
DISTANCE_RATIO = 1.4
"""A person whose size changes by this factor is at a clearly different distance."""
DISTANCE_BONUS = 0.1
MOUNT_LABELS = frozenset({"horse", "elephant", "cow", "bicycle", "motorcycle"})
COLOUR_QUANTILES = np.linspace(0.1, 0.9, 9)
COLOUR_WEIGHTS = np.array([0.5, 1, 1])
"""For CIELAB. Lightness changes with the light more than chroma does."""


class Overrides(NamedTuple):
    """The images of a photo's list columns `mask` and `clean_plate`. The mask has the photo's size."""

    mask: Mask | None = None
    clean_plate: Pixels | None = None


class PersonDescriptor(Record):
    silhouette: bytes
    """Packed bits of a square mask, normalised in position and area."""
    outfit: list[float]
    """CIELAB quantiles of the upper and of the lower body."""
    length: float


@dataclass(frozen=True, eq=False)
class View:
    """In two views of a pair, the same index in `people` is the same person."""

    image: AnalyzedImage
    people: list[Box]
    overrides: Overrides = Overrides()  # noqa: RUF009 (it is immutable)

    @property
    def person_height(self) -> float:
        """The length of the largest person or mount, which is the unit of margins and limits."""
        return max(map(get_longest_side, self.people + self.mounts))

    @cached_property
    def mounts(self) -> list[Box]:
        return select_mounts(self.image, self.people)

    @property
    def scene_objects(self) -> list[Detection]:
        """The detections that must stay in the background."""
        return [item for item in list_scene_objects(self.image, self.people) if item.box not in self.mounts]

    @property
    def cutout(self) -> Mask:
        """The people with what they wear, carry or ride."""
        if self.overrides.mask is not None:
            return self.overrides.mask
        cutout = self.image.get_label_map(self.people) > 0
        return cutout | self.image.get_person_mask(self.mounts) if self.mounts else cutout

    @property
    def hole(self) -> Mask:
        """The cutout with a margin and, unless the user gave the mask, with the shadows that one image reveals."""
        if self.overrides.mask is not None:
            return dilate_mask(self.overrides.mask, max(0.01 * self.person_height, 2))
        hole = get_inpainting_mask(self.image, self.people)
        return hole | get_inpainting_mask(self.image, self.mounts) if self.mounts else hole

    @cached_property
    def person_masks(self) -> list[Mask]:
        if self.overrides.mask is not None:
            return [self.overrides.mask]
        label_map = self.image.get_label_map(self.people)
        return [label_map == label for label in range(1, len(self.people) + 1)]

    def measure_belongings(self, cutout: Mask) -> float:
        """Return the fraction of `cutout`, a superset of the people, that is neither a person nor a mount."""
        bodies = np.any(self.person_masks + ([self.image.get_person_mask(self.mounts)] if self.mounts else []), axis=0)
        return np.count_nonzero(cutout & ~bodies) / np.count_nonzero(cutout)

    @cached_property
    def sharpness(self) -> float:
        return min(measure_sharpness(limit_size(self.image.pixels[box.slices], 256)) for box in self.people)

    @cached_property
    def descriptors(self) -> list[PersonDescriptor]:
        return [
            PersonDescriptor(
                silhouette=np.packbits(_normalize_silhouette(mask)).tobytes(),
                outfit=_describe_outfit(self.image.pixels, mask).round(2).ravel().tolist(),
                length=get_longest_side(box),
            )
            for box, mask in zip(self.people, self.person_masks, strict=True)
        ]


def select_mounts(image: AnalyzedImage, people: list[Box]) -> list[Box]:
    """Return the animals and cycles that `people` ride. They move with their riders, so no frame shows them alone."""
    return [
        box
        for label, score, box in image.detections
        if label in MOUNT_LABELS
        and score >= image.confidence_threshold
        and any(
            person.compute_fraction_inside(box) > 0.25 and box.bottom > person.bottom - 0.05 * person.height
            for person in people
        )
    ]


def measure_pose_change(first: PersonDescriptor, second: PersonDescriptor) -> float:
    """Return one minus the IoU of the two silhouettes at their best shift, with a bonus for a change of distance."""
    silhouette, other = (
        np.unpackbits(np.frombuffer(person.silhouette, np.uint8)).reshape(SILHOUETTE_SIDE, -1).astype(np.float32)
        for person in (first, second)
    )
    intersection = round(cv2.matchTemplate(np.pad(other, MAX_SILHOUETTE_SHIFT), silhouette, cv2.TM_CCORR).max())
    change = 1 - intersection / max(float(silhouette.sum() + other.sum()) - intersection, 1)
    has_moved = max(first.length, second.length) > DISTANCE_RATIO * min(first.length, second.length)
    return change + DISTANCE_BONUS if has_moved else change


def measure_outfit_distance(first: PersonDescriptor, second: PersonDescriptor) -> float:
    """Return the colour distance of the body half that differs more, in weighted CIELAB units."""
    differences = np.subtract(first.outfit, second.outfit).reshape(2, -1, 3) * COLOUR_WEIGHTS
    return float(np.linalg.norm(differences, axis=2).mean(1).max())


def _normalize_silhouette(mask: Mask) -> Mask:
    """Return `mask` scaled to SILHOUETTE_AREA, and centred in a square of SILHOUETTE_SIDE."""
    crop = mask[Box.from_mask(mask).slices]
    scale = np.sqrt(SILHOUETTE_AREA / crop.sum())
    small = resize_mask(crop, (max(round(crop.shape[1] * scale), 1), max(round(crop.shape[0] * scale), 1)))
    moments = cv2.moments(small)
    centroid = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    centred = cv2.getRectSubPix(np.pad(small, 1), (SILHOUETTE_SIDE, SILHOUETTE_SIDE), np.add(centroid, 1).tolist())
    return centred > 0.5


def _describe_outfit(pixels: Pixels, mask: Mask) -> Floats:
    window = Box.from_mask(mask).slices
    colours = to_lab(pixels[window])[mask[window]]  # in row order, so the first half is the upper body
    return np.array([np.quantile(half, COLOUR_QUANTILES, axis=0) for half in np.array_split(colours, 2)])
