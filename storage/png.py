"""PNG encoding of the store's own images. Input images are decoded in `tasks.ingest.decode` instead."""

from typing import Self

import imagecodecs
import numpy as np

from ..schemas.vision import Mask, Pixels


def encode_png(image: Pixels | Mask) -> bytes:
    """Encode (height, width, 3) uint8 RGB, (height, width) uint8, or (height, width) bool as 0 and 255."""
    levels = image * np.uint8(255) if image.dtype == bool else np.ascontiguousarray(image)
    options = {"level": 1, "strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.UP}
    return bytes(imagecodecs.png_encode(levels, **options))


def decode_png(data: bytes) -> Pixels:
    """Decode to (height, width, 3) uint8 RGB, or (height, width) uint8 for one channel.

    Raises ValueError if `data` is corrupt.
    """
    try:
        return imagecodecs.png_decode(data)
    except (imagecodecs.PngError, ValueError, MemoryError) as error:
        raise ValueError(f"damaged PNG: {error}") from error


class PngImage:
    """Pixels with their PNG file, so that an image that was decoded is not encoded again. Neither may be modified."""

    def __init__(self, pixels: Pixels, data: bytes | None = None) -> None:
        self.pixels = pixels
        self._data = data

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(decode_png(data), data)

    def encode(self) -> bytes:
        self._data = self._data or encode_png(self.pixels)
        return self._data
