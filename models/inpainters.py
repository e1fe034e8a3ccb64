"""Inpainting with LaMa or a diffusion pipeline."""

import threading
import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.jit._serialization import load as load_torchscript  # no longer public, but LaMa is published this way

from ..schemas.vision import Mask, Pixels, get_size
from .hub import get_pipeline_snapshot, load_pretrained
from .runtime import get_device
from .weights import get_weights_path


class Lama:
    """The TorchScript export of LaMa."""

    side = 768

    def __init__(self, name: str) -> None:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self._model = load_torchscript(get_weights_path(name), map_location=get_device()).eval()

    def fill(self, image: Pixels, hole: Mask, avoid: Mask) -> Pixels:
        width, height = get_size(image)
        channels = np.dstack([image / 255, hole]).astype(np.float32)
        padded = np.pad(channels, ((0, -height % 8), (0, -width % 8), (0, 0)), mode="symmetric")
        batch = torch.from_numpy(padded).permute(2, 0, 1)[None].to(get_device())
        with torch.inference_mode():  # float32: its Fourier layers require it
            output = self._model(batch[:, :3], batch[:, 3:])
        filled = output[0, :, :height, :width].permute(1, 2, 0)
        pixels = (filled.clamp(0, 1) * 255).round().byte()
        return pixels.cpu().numpy()


class DiffusionInpainter:
    """Any inpainting pipeline of diffusers."""

    PROMPT = "an empty place with nobody in it, photograph"
    side = 1024

    def __init__(self, name: str) -> None:
        from diffusers import AutoPipelineForInpainting

        load_pipeline = partial(AutoPipelineForInpainting.from_pretrained, dtype=torch.float32)
        self._pipeline: Any = load_pretrained(name, load_pipeline, get_pipeline_snapshot).to(get_device())
        self._pipeline.set_progress_bar_config(disable=True)
        self._lock = threading.Lock()  # the scheduler stores the current step

    def fill(self, image: Pixels, hole: Mask, avoid: Mask) -> Pixels:
        width, height = get_size(image)
        with self._lock:
            (filled,) = self._pipeline(
                prompt=self.PROMPT,
                image=Image.fromarray(image),
                mask_image=Image.fromarray(hole).convert("L"),
                width=width + -width % 16,
                height=height + -height % 16,
                strength=1.0,  # a lower strength starts from the person's pixels
                generator=torch.Generator().manual_seed(0),
            ).images
        return np.asarray(filled.resize((width, height), Image.Resampling.LANCZOS))
