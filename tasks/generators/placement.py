"""The position and size of a cut-out in a scene."""

import numpy as np
import scipy

from ...schemas.vision import Box
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import resize_image
from ...vision.surfaces import SurfaceMap

GRID_SIDE = 48
MIN_HEIGHT = 0.4
"""Of a cut-out, as a fraction of the scene's height."""
MAX_HEIGHT = 0.72


def choose_placement(
    scene: AnalyzedImage, aspect_ratio: float, height_ratio: float, is_bottom_truncated: bool, edge_sign: int, seed: int
) -> Box:
    """Return the box, in pixels of `scene`, for a cut-out whose width over height is `aspect_ratio`.

    `height_ratio` is its height over that of a standing person. If `is_bottom_truncated`, the box touches the bottom
    edge. It touches the left edge if `edge_sign` is -1, and the right edge if it is 1.
    """
    width, height = scene.size
    surfaces = SurfaceMap.from_image(scene)
    ground, person_heights = (
        resize_image(layer.astype(np.float32), (GRID_SIDE, GRID_SIDE))
        for layer in (surfaces.ground, surfaces.person_height)
    )
    jitter = np.random.default_rng(seed).random((GRID_SIDE, GRID_SIDE))
    best_box = Box(0, 0, 0, 0)
    best_score = -np.inf
    rows = [GRID_SIDE - 1] if is_bottom_truncated else range(int(0.75 * GRID_SIDE), GRID_SIDE - 1)
    for row in rows:
        bottom = (row + 1) / GRID_SIDE * height
        if is_bottom_truncated:
            box_height = MAX_HEIGHT * height
        else:
            person_height = np.average(person_heights[row], weights=ground[row].clip(0.01, 1))
            box_height = max(height_ratio * min(person_height, MAX_HEIGHT * height), MIN_HEIGHT * height)
        box_height = float(min(box_height, 0.92 * bottom, 0.9 * width / aspect_ratio))
        box_width = box_height * aspect_ratio
        support = scipy.ndimage.uniform_filter1d(
            ground[row - 2 : row + 2].mean(0), max(round(box_width / width * GRID_SIDE), 3)
        )
        for column in range(GRID_SIDE):
            centre_x = (column + 0.5) / GRID_SIDE * width
            centre_x = np.clip(centre_x, box_width / 2 + 0.02 * width, 0.98 * width - box_width / 2)
            if edge_sign:
                centre_x = width / 2 + edge_sign * (width - box_width) / 2
            box = Box(float(centre_x - box_width / 2), bottom - box_height, float(centre_x + box_width / 2), bottom)
            score = 2 * support[int(centre_x / width * GRID_SIDE)] - _compute_occlusion_penalty(scene, box)
            score += 1.5 * row / GRID_SIDE - 0.5 * abs(centre_x / width - 0.5) ** 2 + 0.05 * jitter[row, column]
            if score > best_score:
                best_box = box
                best_score = score
    return best_box


def _compute_occlusion_penalty(scene: AnalyzedImage, box: Box) -> float:
    """Return twice the summed fractions of `box` that cover a person or an object nearer to the camera."""
    return sum(
        box.compute_fraction_inside(detection.box) * 2
        for detection in scene.detections
        if detection.score > 0.7
        and (detection.box.bottom > box.bottom + 0.03 * scene.size[1] or detection.label == "person")
    )
