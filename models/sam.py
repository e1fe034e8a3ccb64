"""Segmentation from box prompts with SAM or SAM 2.

Both run below their native 1,024 px. Callers crop to the people first, which recovers the detail.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ..schemas.vision import Box, Mask, Pixels, get_size
from .runtime import load_runner, resize_input

ATTENTION_WINDOW_SIZE = 14 * 16
INPUT_SIZE = 2 * ATTENTION_WINDOW_SIZE
"""Both networks pad their input to a multiple of `ATTENTION_WINDOW_SIZE` pixels."""
RELATIVE_BOX_SIZES = (0.2, 0.7)
LOGIT_THRESHOLDS = (-2.0, -1.0)
"""The mask threshold at each of `RELATIVE_BOX_SIZES`. A threshold of 0 drops fingers, hair and distant limbs."""


class Sam:
    """Takes a `.pth` checkpoint of segment-anything, or a SAM 2 in transformers' format."""

    def __init__(self, name: str, thread_count: int) -> None:
        class_name = "SamNetwork" if name.endswith(".pth") else "Sam2Network"
        self._run_network = load_runner(class_name, name, thread_count)

    def segment(self, image: Pixels, boxes: Sequence[Box]) -> list[Mask]:
        width, height = get_size(image)
        resized = resize_input(image, (INPUT_SIZE, INPUT_SIZE))
        corners = np.array([box.scale(INPUT_SIZE / width, INPUT_SIZE / height) for box in boxes], np.float32)
        (logits,) = self._run_network(resized, corners)
        relative_sizes = [max(box.width / width, box.height / height) for box in boxes]
        thresholds = np.interp(relative_sizes, RELATIVE_BOX_SIZES, LOGIT_THRESHOLDS)
        return [
            cv2.resize(box_logits, (width, height)) > threshold
            for box_logits, threshold in zip(logits, thresholds, strict=True)
        ]
