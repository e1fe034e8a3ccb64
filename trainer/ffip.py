"""Face-to-Face ID-Preserving loss: the cosine distance from each predicted face to its match in the source."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import cv2
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from ..schemas.vision import Box, Floats

CONTEXT_TOKENS = 4
"""The margin that is decoded around a face, for the decoder's receptive field."""
MAX_DEVICE_AREA_FRACTION = 0.25
"""If the face crops cover more of the image, the decoder's activations are saved in host memory."""


class Ffip:
    def __init__(self, recognizer: Any, device: torch.device) -> None:
        self._recognizer = recognizer
        self._device = device
        self._embedder = recognizer.in_torch().to(device)

    def compute_loss(
        self, latents: Tensor, decode: Callable[[Tensor], Tensor], source_embeddings: Tensor
    ) -> Tensor | None:
        """Return the mean of 1 - cosine over the matched faces, or None if there is no match.

        The value comes from decoding the whole image without gradient. The gradient comes from a second decode of
        the tokens around each matched face.

        Args:
            latents: The estimated clean latents, float32 (channels, rows, columns).
            decode: Maps latents to a float32 image (3, height, width) in [-1, 1].
            source_embeddings: Unit vectors, float32 (faces, features).
        """
        if not len(source_embeddings):
            return None
        with torch.no_grad():
            image = decode(latents).clamp(-1, 1)
            grids = self.detect_face_grids(image) if image.isfinite().all() else []
            if not grids:
                return None
            source_embeddings = source_embeddings.to(self._device)
            cosines = torch.cat([self.embed_face(image, grid) for grid in grids]) @ source_embeddings.T
        face_indices, source_indices = linear_sum_assignment(cosines.cpu().numpy(), maximize=True)
        grids = [grids[index] for index in face_indices]
        token_boxes = [_get_token_box(grid, latents, image) for grid in grids]
        is_large = sum(box.width * box.height for box in token_boxes) > MAX_DEVICE_AREA_FRACTION * latents[0].numel()
        distances = []
        for grid, token_box, source_index in zip(grids, token_boxes, source_indices, strict=True):
            with torch.autograd.graph.save_on_cpu() if is_large else nullcontext():
                crop = _decode_crop(token_box, latents, decode, image)
            embedding = self.embed_face(image + (crop - crop.detach()), grid)[0]
            distances.append(1 - embedding @ source_embeddings[source_index])
        return torch.stack(distances).mean()

    def detect_face_grids(self, image: Tensor) -> list[Floats]:
        """Return, per face, the (x, y) in `image` of each pixel of its aligned crop: float32 (side, side, 2)."""
        pixels = ((image + 1) * 127.5).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()
        crop_grid = np.dstack(np.meshgrid(*[np.arange(self._embedder.side, dtype=np.float32)] * 2))
        transforms = self._recognizer.alignments(pixels)
        return [cv2.transform(crop_grid, cv2.invertAffineTransform(transform)) for transform in transforms]

    def embed_face(self, image: Tensor, grid: Floats) -> Tensor:
        """Return the float32 unit vector (1, features) of the crop of `image` at `grid`."""
        unit_grid = image.new_tensor(grid) / image.new_tensor([image.shape[2] - 1, image.shape[1] - 1]) * 2 - 1
        return self._embedder(grid_sample((image[None] + 1) * 127.5, unit_grid[None], align_corners=True))


def _get_token_box(grid: Floats, latents: Tensor, image: Tensor) -> Box:
    token_side = image.shape[1] // latents.shape[1]
    row_count, column_count = latents.shape[1:]
    face_box = Box(*grid.min((0, 1)) / token_side, *grid.max((0, 1)) / token_side)
    return face_box.expand(CONTEXT_TOKENS).clip((column_count, row_count))


def _decode_crop(token_box: Box, latents: Tensor, decode: Callable[[Tensor], Tensor], image: Tensor) -> Tensor:
    """Return a tensor with the shape of `image` that is zero outside `token_box`."""
    token_side = image.shape[1] // latents.shape[1]
    row_count, column_count = latents.shape[1:]
    left, top, right, bottom = map(round, token_box)
    margins = [token_side * token_count for token_count in (left, column_count - right, top, row_count - bottom)]
    return pad(decode(latents[:, top:bottom, left:right]), margins)
