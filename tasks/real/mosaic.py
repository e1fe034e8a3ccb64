"""Blends registered donors into one image with no seams, between them or against the target."""

from functools import cached_property

import cv2
import numpy as np
import scipy

from ...schemas.vision import Box, Floats, Mask, Pixels, Size, get_size
from ...vision.operations import compute_distance_map, reduce_channels
from .donors import MAX_LOCAL_ERROR
from .filters import extrapolate_values
from .registration import Region, Registration, warp_donor

SEAM_SPREAD = 0.12
"""The distance over which a step in brightness is spread, as a fraction of the person's height."""
MAX_SEAM_CORRECTION = 30
"""In 8-bit levels. Soft shading needs less."""


class Mosaic:
    """The donors by their `weights`, (donors, height, width), and the target where it shows scenery that none does."""

    def __init__(self, registrations: list[Registration], weights: Floats, region: Region) -> None:
        self._donors = [item for item in zip(registrations, weights, strict=True) if item[1].any()]
        self._region = region
        donor_weight = weights.sum(0)
        self._target_weight = np.where(region.excluded, 0, 1 - donor_weight).clip(0, 1).astype(np.float32)
        self._is_from_donors = donor_weight > 0.99
        self.is_covered: Mask = self._is_from_donors | ~region.excluded

    @property
    def pixels(self) -> Floats:
        """At the size of the region, (height, width, 3) float32."""
        return sum((weight[..., None] * pixels for pixels, weight in self._layers), self._seam_correction)

    @property
    def clearance(self) -> Floats:
        """Each pixel's greatest distance to the people, among the frames that show it."""
        distances = [compute_distance_map(item.is_occupied) * item.is_visible for item, _ in self._donors]
        return np.max([compute_distance_map(self._region.hole) * ~self._is_from_donors, *distances], axis=0)

    @property
    def conflict_area(self) -> float:
        """The area of the hole at which donors contradict each other, as a fraction of the person's height squared.

        One of them then shows something of its own people that their mask missed, such as a limb or a hard shadow.
        """
        is_conflict = reduce_channels(np.maximum, np.abs(self._seam_correction)) > MAX_SEAM_CORRECTION
        return np.count_nonzero(is_conflict & self._region.hole & self.is_covered) / self._region.person_height**2

    def render(self, target: Pixels, hole: Mask, full_hole: Mask) -> Floats:
        """Return the mosaic inside `full_hole`, matched to the target around it, float32 with the shape of `target`.

        `target` and `full_hole` are the region at full resolution, and `hole` is at the region's own.
        """
        size = get_size(target)
        total_weight = _upscale(self._target_weight, size)
        total = total_weight[..., None] * target
        for registration, weight in self._donors:
            full_weight = _upscale(weight, size) * full_hole
            if full_weight.any():
                window = Box.from_mask(full_weight > 0).slices
                total[window] += full_weight[window][..., None] * warp_donor(registration, size, window)
                total_weight += full_weight
        correction = self._seam_correction + self._estimate_offset(hole)
        return total / np.maximum(total_weight, 1e-6)[..., None] + _upscale(correction, size)

    @property
    def _layers(self) -> list[tuple[Floats, Floats]]:
        donors = [(registration.pixels, weight) for registration, weight in self._donors]
        return [(self._region.pixels.astype(np.float32), self._target_weight), *donors]

    @cached_property
    def _seam_correction(self) -> Floats:
        """The field whose sum with the blend has only the gradients of the layers: a screened Poisson equation.

        Without it, donors meet with a step in brightness, since each is shaded by its own people.
        """
        height, width = self.is_covered.shape
        divergence = np.zeros((height, width, 3), np.float32)
        for first, second in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
            steps = np.zeros_like(divergence[first])
            is_inside = self.is_covered[first] & self.is_covered[second]
            for pixels, weight in self._layers:
                changes = weight[second] - weight[first]
                seam = np.nonzero(is_inside & (changes != 0))
                steps[seam] += changes[seam][:, None] * (pixels[first][seam] + pixels[second][seam]) / 2
            divergence[first] += steps
            divergence[second] -= steps
        rows, columns = (2 - 2 * np.cos(np.pi * np.arange(length) / length) for length in (height, width))
        eigenvalues = (rows[:, None] + columns + (SEAM_SPREAD * self._region.person_height) ** -2).astype(np.float32)
        spectrum = np.asarray(scipy.fft.dctn(divergence, axes=(0, 1)))
        return np.asarray(scipy.fft.idctn(spectrum / eigenvalues[..., None], axes=(0, 1)))

    def _estimate_offset(self, hole: Mask) -> Floats:
        """Return the difference to the target at the edge of `hole`, extended into it."""
        errors = sum(weight * registration.errors for registration, weight in self._donors)
        is_compared = ~self._region.excluded & ~hole & (errors < MAX_LOCAL_ERROR)
        return extrapolate_values(self._region.pixels - self.pixels, is_compared, 3)


def _upscale(values: Floats, size: Size) -> Floats:
    return cv2.resize(values, size, interpolation=cv2.INTER_LINEAR)
