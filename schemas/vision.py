"""Image array types, and the outputs of the vision models."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""(height, width, 3) uint8 in [0, 255], upright sRGB."""
Mask = NDArray[Any]
"""(height, width) bool."""
Floats = NDArray[Any]
Size = tuple[int, int]
"""Width, height."""


def get_size(image: Pixels | Mask) -> Size:
    return image.shape[1], image.shape[0]


class Box(NamedTuple):
    """A rectangle in pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def enclose(cls, boxes: list[Box]) -> Self:
        corners = np.array(boxes)
        return cls(*corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist())

    @classmethod
    def from_mask(cls, mask: Mask) -> Self:
        """Return the bounding box of `mask`, (height, width) bool, which must contain a True pixel."""
        rows = np.flatnonzero(mask.any(1))
        columns = np.flatnonzero(mask.any(0))
        return cls(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)

    @property
    def width(self) -> float:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> float:
        return max(self.bottom - self.top, 0)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, for indexing an image."""
        left, top, right, bottom = (max(round(coordinate), 0) for coordinate in self)
        return slice(top, bottom), slice(left, right)

    def expand(self, margin: float) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def scale(self, x: float, y: float) -> Box:
        return Box(self.left * x, self.top * y, self.right * x, self.bottom * y)

    def translate(self, x: float, y: float) -> Box:
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def clip(self, size: Size) -> Box:
        return self.intersect(Box(0, 0, *size))

    def intersect(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))

    def compute_fraction_inside(self, other: Box) -> float:
        return self.intersect(other).area / max(self.area, 1e-9)

    def compute_iou(self, other: Box) -> float:
        intersection_area = self.intersect(other).area
        return intersection_area / max(self.area + other.area - intersection_area, 1e-9)


class Detection(NamedTuple):
    """An object with one of COCO's class names."""

    label: str
    score: float
    box: Box


class Face(NamedTuple):
    box: Box
    embedding: list[float]
    """L2-normalised."""


class Skeleton(NamedTuple):
    box: Box
    joints: list[tuple[float, float, float]]
    """COCO's 17 keypoints as x, y, confidence."""
