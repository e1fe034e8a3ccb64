"""Links people photos that show the same clothes in the same surroundings, for builds that compare no faces."""

import cv2
import numpy as np
import scipy

from ...schemas.vision import Box, Floats, Mask, Pixels
from ...vision.analyzed_image import AnalyzedImage
from ...vision.similarity_search import find_similar_pairs, make_graph

SAME_OUTFIT_COSINES = (0.92, 0.95, 0.98)
MAX_GROUP_SIZE = 50
"""Chance links would chain a large collection into one group, so a larger group is linked again at the next cosine."""


def describe_outfit(photo: AnalyzedImage) -> list[float]:
    """Return a unit vector of the colours of the main person's halves and of the background, or [] if there is none."""
    if not photo.subjects:
        return []
    label = photo.subjects.index(max(photo.subjects, key=lambda box: box.area)) + 1
    mask = photo.get_label_map(photo.subjects) == label
    if not mask.any():
        return []
    box = Box.from_mask(mask)
    is_upper = np.arange(len(mask))[:, None] < (box.top + box.bottom) / 2
    lab = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2LAB)
    regions = (mask & is_upper, 0.25), (mask & ~is_upper, 0.25), (~mask, 0.5)
    histograms = [weight * _compute_histogram(lab, region) for region, weight in regions]
    return np.sqrt(np.concatenate(histograms), dtype=np.float64).round(4).tolist()


def find_outfit_links(vectors: Floats, known_count: int) -> Floats:
    """Return index pairs, (m, 2) int, of similar rows. Two of the first `known_count` rows are never paired."""
    links = [np.empty((0, 2), int)]
    rows = np.arange(len(vectors))
    for cosine in SAME_OUTFIT_COSINES:
        pairs = find_similar_pairs(vectors[rows], int((rows < known_count).sum()), cosine, 12)
        _, labels = scipy.sparse.csgraph.connected_components(make_graph(pairs, len(rows)), directed=False)
        is_oversized = np.bincount(labels)[labels] > MAX_GROUP_SIZE
        links.append(rows[pairs[~is_oversized[pairs[:, 0]]]])
        rows = rows[is_oversized]
        if not len(rows):
            break
    return np.concatenate(links)


def _compute_histogram(lab: Pixels, region: Mask) -> Floats:
    """Return (512,) fractions. Blurring keeps a colour at the edge of a bin from depending on noise."""
    counts = cv2.calcHist([lab], [0, 1, 2], region.astype(np.uint8), [16, 16, 16], [0, 256, 80, 176, 80, 176])
    counts = scipy.ndimage.gaussian_filter(counts, 0.8).reshape(8, 2, 8, 2, 8, 2).sum((1, 3, 5)).ravel()
    return counts / max(counts.sum(), 1e-6)
