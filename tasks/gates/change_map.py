"""Per-pixel differences between a target and its background, excluding noise and a global tone shift."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...schemas.vision import Box, Floats, Mask, Pixels, Size, get_size
from ...vision.operations import average_channels, blur_image, limit_size, reduce_channels, to_lab, to_uint8

CHANGE_MAP_SIDE = 256


@dataclass(frozen=True)
class ChangeMap:
    """All arrays have a long side of at most CHANGE_MAP_SIDE, at which regenerated fine texture is not visible."""

    background: Pixels
    """The background, tone-matched to the target."""
    target: Pixels
    tone_shift: float
    """The global colour shift, in CIELAB units."""
    detail_energy: Floats
    """(height, width, 2) float32: the local energy of fine detail in the background and in the target."""
    colour_distance: Floats
    """(height, width) float32, in CIELAB units."""
    texture_changed: Mask
    detail_preserved: Mask
    """Pixels where the target retains the background's fine detail."""
    shaded: Mask
    """Pixels that are darker than the background, with the same hue and detail."""
    scale: float
    """The width of these arrays divided by the width of the full-size target."""

    @classmethod
    def from_images(cls, background: Pixels, target: Pixels) -> Self:
        """Compare two (height, width, 3) uint8 RGB images of the same size."""
        small_background = limit_size(background, CHANGE_MAP_SIDE)
        small_target = limit_size(target, CHANGE_MAP_SIDE)
        toned_background = _match_tone(small_background, small_target)
        background_lab = to_lab(toned_background)
        background_detail = extract_fine_detail(toned_background)
        target_detail = extract_fine_detail(small_target)
        covariance = blur_image(background_detail * target_detail, 3)
        detail_energy = blur_image(np.dstack([background_detail, target_detail]) ** 2, 3)
        noise = 1.0  # gives two flat regions a correlation of 1
        correlation = (2 * covariance + noise) / (detail_energy.sum(2) + noise)

        log_gains = np.log((blur_image(small_target, 1) + 12) / (blur_image(toned_background, 1) + 12))
        mean_log_gain = average_channels(log_gains)
        detail_preserved = covariance + noise / 2 > 0.5 * np.exp(mean_log_gain) * detail_energy[..., 0]
        darker = (mean_log_gain < -0.03) & (mean_log_gain > -1.1)
        gain_spread = reduce_channels(np.maximum, log_gains) - reduce_channels(np.minimum, log_gains)
        hue_preserved = gain_spread < 0.08 - 0.3 * mean_log_gain
        return cls(
            background=toned_background,
            target=small_target,
            tone_shift=float(np.linalg.norm(background_lab - to_lab(small_background), axis=2).mean()),
            detail_energy=detail_energy,
            colour_distance=np.linalg.norm(blur_image(to_lab(small_target) - background_lab, 1), axis=2),
            texture_changed=correlation < 0.6,
            detail_preserved=detail_preserved,
            shaded=darker & hue_preserved & detail_preserved,
            scale=small_target.shape[1] / target.shape[1],
        )

    @property
    def size(self) -> Size:
        return get_size(self.target)

    @cached_property
    def colour_changed(self) -> Mask:
        return self.colour_distance > 7

    @property
    def is_different_scene(self) -> bool:
        return bool(max(self.colour_changed.mean(), self.texture_changed.mean()) > 0.6)

    def get_slices(self, box: Box) -> tuple[slice, slice]:
        """Return the rows and columns of these arrays for `box`, in full-size target coordinates."""
        return box.scale(self.scale, self.scale).slices

    def compute_changed_fraction(self, box: Box) -> float:
        """Return the fraction of `box`, in full-size target coordinates, whose colour changed."""
        region = self.colour_changed[self.get_slices(box)]
        return float(region.mean()) if region.size else 0


def extract_fine_detail(image: Pixels) -> Floats:
    """Return the band-pass filtered CIELAB lightness, (height, width) float32, of a uint8 RGB image."""
    lightness = to_lab(image)[..., 0]
    return blur_image(lightness, 0.7) - blur_image(lightness, 2.5)


def _match_tone(image: Pixels, reference: Pixels) -> Pixels:
    """Map each channel of `image` to `reference` with a quadratic, fitted by iteratively reweighted least squares."""
    toned = np.empty(image.shape, np.float32)
    image_samples = blur_image(image, 1.5)[::3, ::3].reshape(-1, 3) / 255
    reference_samples = blur_image(reference, 1.5)[::3, ::3].reshape(-1, 3) / 255
    for channel in range(3):
        terms = _build_quadratic_terms(image_samples[:, channel])
        offsets = reference_samples[:, channel] - image_samples[:, channel]
        coefficients = np.array([np.median(offsets), 0, 0])
        for tolerance in (0.06, 0.04, 0.03, 0.02, 0.02):
            residuals = terms @ coefficients - offsets
            weighted = terms / (1 + (residuals[:, None] / tolerance) ** 2) ** 2
            regulariser = 1e-4 * weighted[:, 0].sum() * np.eye(3)
            coefficients = np.linalg.solve(weighted.T @ terms + regulariser, weighted.T @ offsets)
        correction = 255 * _build_quadratic_terms(image[..., channel] / 255) @ coefficients
        toned[..., channel] = image[..., channel] + correction
    return to_uint8(toned)


def _build_quadratic_terms(values: Floats) -> Floats:
    return np.stack([np.ones_like(values), values, values**2], -1)
