"""Object detection with DETR."""

import math

import numpy as np

from ..schemas.vision import Box, Detection, Pixels, Size, get_size
from .hub import load_config
from .protocols import MIN_DETECTION_SCORE
from .runtime import load_runner, resize_input

INPUT_AREA = 448 * 576
STRIDE = 32
MIN_WINDOW_SIDE = 8 * STRIDE
"""In input pixels. In a narrower window, boxes are several percent off."""


class Detr:
    confidence_threshold = 0.85

    def __init__(self, name: str, thread_count: int) -> None:
        self._run_network = load_runner("DetrNetwork", name, thread_count)
        self._labels: dict[str, str] = load_config(name)["id2label"]

    def detect(self, image: Pixels, window: Box | None = None) -> list[Detection]:
        """A `window` is resized by the factor of the whole `image`, so its time is proportional to its area."""
        scale = math.sqrt(INPUT_AREA / math.prod(get_size(image)))
        if window is None:
            return self._detect_at_scale(image, scale)
        window = _enlarge_window(window, MIN_WINDOW_SIDE / scale, get_size(image))
        return [
            detection._replace(box=detection.box.translate(window.left, window.top))
            for detection in self._detect_at_scale(image[window.slices], scale)
        ]

    def _detect_at_scale(self, image: Pixels, scale: float) -> list[Detection]:
        width, height = get_size(image)
        column_count, row_count = (max(round(length * scale / STRIDE), 1) for length in (width, height))
        resized = resize_input(image, (column_count * STRIDE, row_count * STRIDE))
        probabilities, boxes = self._run_network(resized)
        detections = []
        # The last class means "no object".
        for class_scores, (x, y, box_width, box_height) in zip(probabilities[:, :-1], boxes.tolist(), strict=True):
            score = float(class_scores.max())
            if score >= MIN_DETECTION_SCORE:
                label = self._labels[str(class_scores.argmax())]
                relative_box = Box(x - box_width / 2, y - box_height / 2, x + box_width / 2, y + box_height / 2)
                box = relative_box.scale(width, height).clip((width, height))
                detections.append(Detection(label, score, box))
        return detections


def _enlarge_window(window: Box, min_side: float, size: Size) -> Box:
    """Return an integer box inside an image of `size` that contains `window`, with sides of at least `min_side`."""
    corners = np.reshape(window.clip(size), (2, 2))
    sides = np.minimum(np.maximum(corners[1] - corners[0], min_side), size)
    origin = np.clip(corners.mean(0) - sides / 2, 0, size - sides)
    return Box(*np.floor(origin).astype(int).tolist(), *np.ceil(origin + sides).astype(int).tolist()).clip(size)
