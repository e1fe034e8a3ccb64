"""Perceptual hashes of a 16 x 16 grayscale thumbnail: near-duplicate search, view vectors and fingerprints."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import batched

import cv2
import numpy as np

from ..schemas.vision import Floats, Pixels
from .operations import resize_image, to_grayscale

SIDE = 16
BAND_COUNT = 16
SAME_VIEW_COSINE = 0.78
"""Two view vectors with a higher cosine show the same location."""
MAX_FINGERPRINT_DISTANCE = 12
"""A Hamming distance, of 120 bits. Copies differ in a few bits, and unrelated photos in over 30."""
MAX_CELL_DIFFERENCE = 0.4
"""Between the thumbnails of duplicates, in standard deviations. A person who has moved exceeds it."""
MIN_COEFFICIENT = 1e-3
"""Above the rounding error of a matrix product, which depends on the size of the batch."""

# Each band is 16 of the 120 lowest frequencies. Two photos are compared if all signs of any band agree.
_BAND_BITS = (np.arange(BAND_COUNT * 16) * 37 % 120).reshape(BAND_COUNT, 16) + 1


def make_thumbnail(image: Pixels) -> bytes:
    """Return SIDE x SIDE grayscale bytes for `image`, (height, width, 3) uint8 RGB."""
    return resize_image(to_grayscale(image), (SIDE, SIDE)).tobytes()


def decode_thumbnail(thumbnail: bytes) -> Pixels:
    return np.frombuffer(thumbnail, np.uint8).reshape(SIDE, SIDE)


def mirror_thumbnail(thumbnail: bytes) -> bytes:
    return decode_thumbnail(thumbnail)[:, ::-1].tobytes()


def compute_view_vectors(thumbnail: bytes) -> Floats:
    """Return unit vectors, (2, d) float32, for the photo and its mirror image."""
    return compute_view_matrix([thumbnail])[0]


def compute_view_matrix(thumbnails: Sequence[bytes]) -> Floats:
    """Return the view vectors of many photos and of their mirror images, (photos, 2, d) float32."""
    views = compute_views(thumbnails)
    return np.stack([views, views * _get_view_basis()[1]], 1)


def compute_views(thumbnails: Sequence[bytes]) -> Floats:
    """Return unit vectors, (photos, d) float32.

    Coefficients are weighted by frequency, because otherwise all photos with sky above land would match.
    """
    views = _standardize_cells(thumbnails) @ _get_view_basis()[0]
    return views / (np.sqrt(np.vecdot(views, views))[:, None] + 1e-6)


@cache
def _get_view_basis() -> tuple[Floats, Floats]:
    """Return the (SIDE * SIDE, d) weighted DCT of the low frequencies, and the (d,) signs that mirror its result."""
    frequency = np.hypot(*np.indices((SIDE, SIDE), np.float32))
    is_low_frequency = frequency < 11
    basis = _compute_spectra(np.eye(SIDE * SIDE, dtype=np.float32)) * frequency
    return basis[:, is_low_frequency], np.resize(np.array([1, -1], np.float32), (SIDE, SIDE))[is_low_frequency]


def compute_fingerprint(thumbnail: bytes) -> bytes:
    """Return 120 sign bits: enough to recognise a copy, and too few to reconstruct a person's image."""
    return np.packbits(_compute_signs(_standardize_cells([thumbnail]))[0, 1:]).tobytes()


class NearDuplicateIndex[T]:
    """Finds copies by locality-sensitive hashing, without comparing all pairs of photos."""

    def __init__(self, entries: Sequence[tuple[bytes, T]] = ()) -> None:
        """`entries` are (thumbnail, item). They are indexed many times faster than by `add`."""
        self._thumbnails = [thumbnail for thumbnail, _ in entries]
        self._items = [item for _, item in entries]
        batches = batched(self._thumbnails, 512, strict=False)
        bands = np.concatenate([_compute_bands([]), *map(_compute_bands, batches)]).ravel()
        order = np.argsort(bands)
        self._sorted_bands = bands[order]
        self._sorted_indices = order // BAND_COUNT
        self._buckets: dict[int, list[int]] = defaultdict(list)

    def add(self, thumbnail: bytes, item: T) -> None:
        for band in _compute_bands([thumbnail])[0].tolist():
            self._buckets[band].append(len(self._items))
        self._thumbnails.append(thumbnail)
        self._items.append(item)

    def find_duplicate(self, thumbnail: bytes) -> T | None:
        """Return the first added copy of `thumbnail`, which may be resized, compressed or brightened, or None."""
        return next(iter(self.find_duplicates(thumbnail)), None)

    def find_duplicates(self, thumbnail: bytes) -> list[T]:
        bands = _compute_bands([thumbnail])[0]
        indices = {index for band in bands.tolist() for index in self._buckets.get(band, ())}
        for start, stop in np.searchsorted(self._sorted_bands, bands[:, None] + [0, 1]).tolist():
            indices.update(self._sorted_indices[start:stop].tolist())
        candidates = sorted(indices)
        cells = _standardize_cells([thumbnail, *(self._thumbnails[index] for index in candidates)])
        differences = np.abs(cells[1:] - cells[0]).max(1)
        return [self._items[candidates[index]] for index in np.flatnonzero(differences < MAX_CELL_DIFFERENCE)]


def _standardize_cells(thumbnails: Sequence[bytes]) -> Floats:
    """Return (photos, SIDE * SIDE) float32."""
    cells = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE * SIDE).astype(np.float32)
    cells -= cells.mean(1, keepdims=True)
    cells /= np.sqrt(np.vecdot(cells, cells) / SIDE**2)[:, None] + 1
    return cells


def _compute_spectra(cells: Floats) -> Floats:
    """Return (photos, SIDE, SIDE) float32."""
    return np.array(list(map(cv2.dct, cells.reshape(-1, SIDE, SIDE))), np.float32).reshape(-1, SIDE, SIDE)


def _compute_signs(cells: Floats) -> Floats:
    """Return (photos, 121) bool."""
    return _compute_spectra(cells)[:, :11, :11].reshape(-1, 121) > 0


def _compute_bands(thumbnails: Sequence[bytes]) -> Floats:
    """Return (photos, BAND_COUNT) int64. Each value has the band's index above its 16 bits."""
    basis, weights = _get_band_matrices()
    signs = _standardize_cells(thumbnails) @ basis > MIN_COEFFICIENT
    return np.arange(BAND_COUNT) << 16 | (signs.astype(np.float32) @ weights).astype(np.int64)


@cache
def _get_band_matrices() -> tuple[Floats, Floats]:
    """Return the (SIDE * SIDE, 121) DCT of the low frequencies, and the (121, BAND_COUNT) value of each bit."""
    weights = np.zeros((121, BAND_COUNT), np.float32)
    weights[_BAND_BITS, np.arange(BAND_COUNT)[:, None]] = 2 ** np.arange(16)
    return _compute_spectra(np.eye(SIDE * SIDE, dtype=np.float32))[:, :11, :11].reshape(-1, 121), weights
