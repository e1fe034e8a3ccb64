"""Area-averaged downscaling, for the networks' inputs and for image analysis."""

import cv2
import numpy as np

from ..schemas.vision import Floats, Pixels, Size, get_size

MIN_HALVING_FACTOR = 3


def downscale_image(image: Pixels | Floats, size: Size) -> Pixels:
    """Resize `image` to `size`. A large uint8 colour image is first halved, which OpenCV does ten times faster.

    Other arrays are averaged exactly, because they may be premultiplied by a mask that is resized separately.
    """
    width, height = get_size(image)
    is_photo = image.ndim == 3 and image.dtype == np.uint8
    if is_photo and min(width / size[0], height / size[1]) >= MIN_HALVING_FACTOR:
        return downscale_image(cv2.resize(image, (width // 2, height // 2)), size)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
