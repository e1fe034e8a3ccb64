"""Continuation of straight edges through a hole. Patch matching alone cannot keep a long line straight."""

from collections.abc import Iterable
from itertools import chain, combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..schemas.vision import Floats, Mask, Pixels, get_size
from .interpolation import interpolate_scattered

WORKING_SIDE = 560
"""Edges are detected with the image's longer side at this length in pixels. The lengths below are at that scale."""
MIN_LENGTH = 11
MIN_CONTRAST = 14
MAX_GAP_RATIO = 6
"""The longest bridge, as a multiple of the visible length of its edge."""
MAX_OFFSET = 9
MAX_PROFILE_ERROR = 0.33
MIN_UNPAIRED_LENGTH = 28
MAX_END_DISTANCE = 9
"""The detector ends a segment short of the hole."""
PROFILE_RADIUS = 4
PROFILE_LENGTH = 16
MAX_ROUGHNESS = 0.16
"""Fraction of an edge's contrast."""
MAX_PROFILE_DIFFERENCE = 0.6
"""The difference between the colour profiles of two ends of one edge, as a fraction of their contrast."""


class EdgeEnd(NamedTuple):
    """The point at which a straight edge enters the hole. Points and vectors are (2,) float x and y."""

    point: Floats
    direction: Floats
    length: float
    profile: Floats
    """(2 * PROFILE_RADIUS + 1, 3) float RGB across the edge."""
    roughness: float
    """The mean deviation from `profile` along the edge, in grey levels."""

    @property
    def contrast(self) -> float:
        return float(np.linalg.norm(np.ptp(self.profile, axis=0)))

    @property
    def is_thin_line(self) -> bool:
        """Whether the colour is the same on both sides, as for a rope or a pole."""
        return bool(np.linalg.norm(self.profile[0] - self.profile[-1]) < 0.3 * self.contrast)

    @property
    def is_clean(self) -> bool:
        return self.roughness < MAX_ROUGHNESS * self.contrast


class EdgeCompletion:
    """`bridges` are the edges inside the hole, each as its two ends. `unresolved` are the ends with no continuation."""

    def __init__(self, image: Pixels, hole: Mask, min_unpaired_length: float = MIN_UNPAIRED_LENGTH) -> None:
        self.scale = min(WORKING_SIDE / max(hole.shape), 1)
        size = tuple(max(round(length * self.scale), 1) for length in get_size(image))
        self._image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        self._hole = cv2.resize(hole.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
        self._known = (~self._hole).astype(np.float32)
        self.bridges: list[tuple[EdgeEnd, EdgeEnd]] = []
        self.unresolved = self._find_ends()
        self._connect_opposite_ends()
        self.unresolved = [end for end in self.unresolved if end.length >= min_unpaired_length]
        self._connect_junctions()
        self._extend_to_obstacles()

    def render(self, hole: Mask) -> tuple[Pixels, Floats, Floats]:
        """Return the colours of the bridges in `hole`, at the original size, with their coverage and their opacity.

        Both are float32 from 0 to 1. A bridge between rough ends is transparent, since it would be a smooth streak.
        """
        shape = hole.shape
        sums = np.zeros((*shape, 3), np.float32)
        weights: Floats = np.zeros(shape, np.float32)
        opacity: Floats = np.zeros(shape, np.float32)
        offsets = np.arange(-PROFILE_RADIUS, PROFILE_RADIUS + 1)
        for start, end in self.bridges:
            length = np.linalg.norm(end.point - start.point) + 1e-6
            direction: Floats = (end.point - start.point) / length
            band = np.zeros(shape, np.uint8)
            corners = np.rint(np.array([start.point, end.point]) / self.scale).astype(np.int32)
            cv2.polylines(band, [corners], False, 1, round((2 * PROFILE_RADIUS + 3) / self.scale))
            y, x = np.divmod(np.flatnonzero(band.view(bool) & hole), shape[1])
            relative: Floats = (np.stack([x, y], 1) + 0.5) * self.scale - 0.5 - start.point
            along: Floats = (relative @ direction / length).clip(0, 1)[:, None]
            across: Floats = relative @ _get_normal(direction)
            first, second = (
                np.stack([np.interp(across, offsets, channel) for channel in profile.T], 1)
                for profile in (start.profile, end.profile[::-1])
            )
            weight: Floats = (1 - np.abs(across) / (PROFILE_RADIUS + 1)).clip(0) ** 2
            sums[y, x] += weight[:, None] * (first + along * (second - first))
            weights[y, x] += weight
            is_clean = start.roughness + end.roughness < MAX_ROUGHNESS * (start.contrast + end.contrast)
            if is_clean and start.length >= min(MIN_UNPAIRED_LENGTH, length / 2):
                opacity[y, x] += weight
        colours = np.zeros((*shape, 3), np.uint8)
        is_covered = weights > 0
        colours[is_covered] = np.rint(sums[is_covered] / weights[is_covered, None])
        return colours, np.minimum(2.5 * weights, 1), np.minimum(2.5 * opacity, 1)

    def _find_ends(self) -> list[EdgeEnd]:
        """Return the ends of the edges that enter the hole, longest first."""
        distances = cv2.distanceTransform((~self._hole).astype(np.uint8), cv2.DIST_L2, 3)
        near_hole = distances <= MAX_END_DISTANCE
        segments: Floats = self._detect_segments()
        segments = np.concatenate([segments, segments[:, ::-1]])
        lengths: Floats = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1)
        is_candidate = (lengths >= MIN_LENGTH) & _sample_mask(near_hole, segments[:, 1])
        ends: list[EdgeEnd] = []
        for (tail, head), length in zip(segments[is_candidate], lengths[is_candidate], strict=True):
            direction: Floats = (head - tail) / length
            ray: Floats = tail + np.arange(length + 2 * MAX_END_DISTANCE)[:, None] * direction
            is_hidden = _sample_mask(self._hole, ray)
            entries = np.flatnonzero(is_hidden[1:] & ~is_hidden[:-1])
            if len(entries) and (visible_length := min(length, entries[-1])) >= MIN_LENGTH:
                point: Floats = ray[entries[-1] + 1]
                profile, deviations = self._sample_strip(point, -direction, PROFILE_RADIUS)
                end = EdgeEnd(point, direction, visible_length, profile[::-1], float(deviations.mean()))
                if end.contrast > MIN_CONTRAST:
                    ends.append(end)
        return sorted(ends, key=lambda end: -end.length)

    def _detect_segments(self) -> Floats:
        """Return (count, 2, 2) end points: sharp edges in luma, and soft ones in luma and in chroma."""
        # The hole is interpolated smoothly, so that neither its content nor its contour gives a segment.
        smooth = interpolate_scattered(self._image * self._known[..., None], self._known)
        image = np.where(self._hole[..., None], smooth, self._image).astype(np.uint8)
        luma, red_chroma, _ = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
        segments: list[Floats] = [np.zeros((0, 2, 2))]
        for channel, scale in ((luma, 0.8), (luma, 0.4), (cv2.addWeighted(red_chroma, 2, red_chroma, 0, -128), 0.4)):
            if min(channel.shape) > MIN_LENGTH:
                lines = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, scale).detect(channel)[0]
                # The detector reports the corner of a downscaled pixel, rather than its centre.
                segments += [] if lines is None else [lines.reshape(-1, 2, 2) + 0.5 / scale - 0.5]
        return np.concatenate(segments)

    def _sample_strip(self, origin: Floats, direction: Floats, radius: int) -> tuple[Floats, Floats]:
        """Return the mean colour, and the mean deviation from it, of 2 * `radius` + 1 parallel rays from `origin`.

        Each ray counts its first `PROFILE_LENGTH` pixels outside the hole.
        """
        along: Floats = np.arange(-radius, 3 * PROFILE_LENGTH)[:, None, None] * direction
        across: Floats = np.arange(-radius, radius + 1)[:, None] * _get_normal(direction)
        grid: Floats = (origin + along + across).astype(np.float32)
        colours: Floats = cv2.remap(self._image, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        is_used: Mask = cv2.remap(self._known, grid, None, cv2.INTER_LINEAR) > 0.99
        is_used[is_used.cumsum(0) > PROFILE_LENGTH] = False
        counts: Floats = np.maximum(is_used.sum(0), 1)
        means: Floats = (colours * is_used[..., None]).sum(0) / counts[:, None]
        distances: Floats = np.linalg.norm(colours - means, axis=2)
        deviations: Floats = (distances * is_used).sum(0) / counts
        indices: Floats = np.arange(len(means))
        separations: Floats = np.abs(indices[:, None] - indices)
        separations[:, ~is_used.any(0)] = len(means)
        nearest_used: Floats = separations.argmin(1)
        return means[nearest_used], deviations[nearest_used]

    def _connect_opposite_ends(self) -> None:
        remaining = []
        for end in self.unresolved:
            if not _is_duplicate(end, chain(remaining, *self.bridges)):
                if opposite := self._find_opposite_end(end):
                    self.bridges.append((end, opposite))
                else:
                    remaining.append(end)
        self.unresolved = [end for end in remaining if not _is_duplicate(end, chain(*self.bridges))]

    def _find_opposite_end(self, end: EdgeEnd) -> EdgeEnd | None:
        """Search the other side of the hole, along `end.direction`, for the colour profile of `end`."""
        ray: Floats = end.point + np.arange(MAX_GAP_RATIO * end.length)[:, None] * end.direction
        is_visible = cv2.remap(self._known, ray[None].astype(np.float32), None, cv2.INTER_NEAREST)[0]
        exits = np.flatnonzero(np.convolve(is_visible, np.ones(6), "valid") == 6)
        if not len(exits) or exits[0] < 3:
            return None
        gap = exits[0]
        # The direction of a short segment is uncertain, and lenses bend long ones.
        tolerance = min(round(1 + gap * (0.025 + 0.6 / end.length)), MAX_OFFSET)
        means, deviations = self._sample_strip(ray[gap], end.direction, tolerance + PROFILE_RADIUS)
        profiles: Floats = sliding_window_view(means, 2 * PROFILE_RADIUS + 1, 0).transpose(0, 2, 1)
        shapes: Floats = profiles - profiles.mean(1, keepdims=True)
        expected: Floats = end.profile - end.profile.mean(0)
        energies: Floats = np.square(shapes).sum((1, 2)) + np.square(expected).sum()
        shape_errors: Floats = np.square(shapes - expected).sum((1, 2)) / energies
        colour_errors: Floats = np.square(profiles.mean(1) - end.profile.mean(0)).sum(1) / (end.contrast + 25) ** 2
        offsets = np.arange(-tolerance, tolerance + 1)
        errors: Floats = shape_errors + 0.4 * colour_errors + 0.05 * np.abs(offsets) / tolerance
        best = errors.argmin()
        if errors[best] > MAX_PROFILE_ERROR * min(end.length / MIN_UNPAIRED_LENGTH, 1):  # a short edge is weak evidence
            return None
        point: Floats = ray[gap] + offsets[best] * _get_normal(end.direction)
        roughness = float(deviations[best : best + 2 * PROFILE_RADIUS + 1].mean())
        return EdgeEnd(point, -end.direction, end.length, profiles[best, ::-1], roughness)

    def _connect_junctions(self) -> None:
        used: set[int] = set()
        for (first_index, first), (second_index, second) in combinations(enumerate(self.unresolved), 2):
            junction = _find_junction(first, second) if used.isdisjoint((first_index, second_index)) else None
            if junction is not None and all(self._is_mostly_hidden(end.point, junction) for end in (first, second)):
                used |= {first_index, second_index}
                profile = (first.profile + second.profile[::-1]) / 2
                self._add_extension(first, junction, profile)
                self._add_extension(second, junction, profile[::-1])
        self.unresolved = [end for index, end in enumerate(self.unresolved) if index not in used]

    def _extend_to_obstacles(self) -> None:
        """Extend each remaining end to the first bridge or image border that it meets inside the hole."""
        height, width = self._hole.shape
        frame = np.array([(-1, -1), (width, -1), (width, height), (-1, height)], float)
        remaining = []
        for end in self.unresolved:
            obstacles = [(first.point, second.point) for first, second in self.bridges]
            obstacles += zip(frame, np.roll(frame, 1, 0), strict=True)
            hits = [_intersect_rays(end, start, stop - start) for start, stop in obstacles]
            distance = min((distance for distance, fraction in hits if distance > 0 and 0 <= fraction <= 1), default=0)
            stop = end.point + distance * end.direction
            if distance < 2.5 * end.length and self._is_mostly_hidden(end.point, stop):
                self._add_extension(end, stop, end.profile)
            else:
                remaining.append(end)
        self.unresolved = remaining

    def _add_extension(self, end: EdgeEnd, stop: Floats, profile: Floats) -> None:
        self.bridges.append((end, EdgeEnd(stop, -end.direction, end.length, profile[::-1], end.roughness)))

    def _is_mostly_hidden(self, start: Floats, stop: Floats) -> bool:
        return bool(_sample_mask(self._hole, np.linspace(start, stop, 30)).mean() > 0.7)


def _is_duplicate(end: EdgeEnd, others: Iterable[EdgeEnd]) -> bool:
    for other in others:
        if end.direction @ other.direction > 0.97:
            offset: Floats = end.point - other.point
            if abs(offset @ _get_normal(other.direction)) < 2.5 and offset @ offset < PROFILE_LENGTH**2:
                return True
    return False


def _find_junction(first: EdgeEnd, second: EdgeEnd) -> Floats | None:
    """Return the point at which two ends meet, if they are collinear or are two sides of a corner."""
    chord: Floats = second.point - first.point
    gap = np.linalg.norm(chord)
    if first.direction @ second.direction < -0.97:
        offset = max(abs(chord @ _get_normal(end.direction)) for end in (first, second))
        is_aligned = chord @ first.direction > 0 and offset < 2 + 0.05 * gap
        return first.point + chord / 2 if is_aligned and gap < 2 * (first.length + second.length) else None
    first_distance, second_distance = _intersect_rays(first, second.point, second.direction)
    difference = np.linalg.norm(first.profile - second.profile[::-1], axis=1).mean()
    is_similar = difference < MAX_PROFILE_DIFFERENCE * min(first.contrast, second.contrast)
    is_near = 0 < first_distance < 2 * first.length and 0 < second_distance < 2 * second.length
    return first.point + first_distance * first.direction if is_similar and is_near else None


def _get_normal(direction: Floats) -> Floats:
    return np.array([-direction[1], direction[0]])


def _sample_mask(mask: Mask, points: Floats) -> Mask:
    """Return `mask` at the pixels nearest to `points`, (..., 2) x and y."""
    x, y = np.moveaxis(np.rint(points).astype(int), -1, 0)
    return mask[y.clip(0, mask.shape[0] - 1), x.clip(0, mask.shape[1] - 1)]


def _intersect_rays(end: EdgeEnd, origin: Floats, vector: Floats) -> tuple[float, float]:
    """Return the multiples of `end.direction` and of `vector` at which two lines meet, or -1 if nearly parallel."""
    determinant = _get_normal(end.direction) @ vector
    if abs(determinant) <= 0.25 * np.linalg.norm(vector):
        return -1, -1
    offset: Floats = origin - end.point
    return _get_normal(offset) @ vector / determinant, _get_normal(offset) @ end.direction / determinant
