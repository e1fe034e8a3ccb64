"""`inshuman train` with the paper's loss at batch size 2, on pairs of several aspect ratios.

`plain` is the same run with diffusers' full gradient checkpointing and no compilation. It too has cached encodings
and the cropped FFIP gradient, so the ratio is the transformer's alone.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torchvision
from device import DEVICE, GB, cap_device_memory, get_peak_memory, read_clock
from random_pipelines import prepare_pipeline
from support import synthetic_pairs
from torch.optim.optimizer import register_optimizer_step_pre_hook

from inshuman.models.editors.memory import MemoryPlan
from inshuman.models.presets import Models
from inshuman.schemas.settings import Settings
from inshuman.schemas.vision import Box, Face, Floats, Pixels
from inshuman.storage.store import Store
from inshuman.trainer import loop, training

STEP_COUNT = 6
TINY_STEP_COUNT = 3
WARMUP_STEP_COUNT = 2
IMAGE_SHAPES = [(768, 1024), (1024, 768), (900, 900), (720, 1280)]
FACE_HEIGHT_FRACTION = 0.15
CARD_BYTES = 23 * GB
"""A 24 GB card has about this much free."""


class RandomFaceRecognizer(torch.nn.Module):
    """Reports one face at a fixed position, and embeds it with a random ResNet-50. No face detector runs."""

    side = 112

    def __init__(self, is_tiny: bool) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.network = torchvision.models.get_model("resnet18" if is_tiny else "resnet50", num_classes=512)
        self.eval().requires_grad_(False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(self.network(crops / 127.5 - 1))

    def in_torch(self) -> torch.nn.Module:
        return self

    def detect_faces(self, _image: Pixels) -> list[Face]:
        return [Face(Box(0, 0, 1, 1), [512**-0.5] * 512)]

    def alignments(self, image: Pixels) -> list[Floats]:
        scale = self.side / (FACE_HEIGHT_FRACTION * len(image))
        return [np.array([[scale, 0, -2 * self.side], [0, scale, -self.side]])]


def create_images(pair_index: int) -> list[Pixels]:
    """Return the source, background, target and mask."""
    rng = np.random.default_rng(pair_index)
    shapes = [IMAGE_SHAPES[index % len(IMAGE_SHAPES)] for index in (pair_index + 1, pair_index, pair_index)]
    images = [rng.integers(0, 256, (height // 8, width // 8, 3), np.uint8) for height, width in shapes]
    return [*images, images[2][..., 0] > 127]


def compare_gradients(gradient: torch.Tensor, expected_path: Path) -> dict[str, float]:
    expected = torch.load(expected_path).double()
    actual = gradient.double()
    return {
        "gradient_cosine": round(torch.cosine_similarity(actual, expected, 0, 1e-30).item(), 5),
        "gradient_relative_error": round(((actual - expected).norm() / expected.norm()).item(), 4),
    }


def run_benchmark(options: argparse.Namespace, backbone: str, variant: str) -> dict[str, Any]:
    directory = Path(tempfile.mkdtemp(dir=options.output))
    with patch.object(synthetic_pairs, "make_noise_images", create_images):
        synthetic_pairs.publish_pairs(directory / "store", range(len(IMAGE_SHAPES)))
    settings = {"model": prepare_pipeline(backbone, options.output, options.tiny), "device": DEVICE.type}
    settings |= {"resolution": 64 if options.tiny else 1024, "samples": 0, "precision": "bf16"}
    settings |= {"steps": TINY_STEP_COUNT if options.tiny else STEP_COUNT}
    settings |= {"compile": variant not in ("plain", "eager"), "quantization": "fp8" if "fp8" in variant else "none"}
    if variant.startswith("24gb"):
        cap_device_memory(CARD_BYTES)
        settings |= {"samples": 1, "sample_steps": 2}
    if variant == "plain":
        patch.object(loop, "apply_memory_plan").start()
        patch.object(loop, "wrap_block_forwards", lambda model, *_: model.enable_gradient_checkpointing()).start()
    patch.object(Models, "faces", RandomFaceRecognizer(options.tiny)).start()

    gradients = []
    timestamps = []
    plans = list[MemoryPlan]()
    create_plan = training.plan_training_memory

    def record_plan(*arguments: Any) -> MemoryPlan:
        plans.append(create_plan(*arguments))
        return plans[0]

    def record_first_gradient(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not gradients:
            parameters = optimizer.param_groups[0]["params"]
            gradients.append(torch.cat([parameter.grad.flatten() for parameter in parameters]).cpu())

    def record_progress(stage: str, *_: int) -> None:
        if stage == "Training":
            timestamps.append(read_clock())

    register_optimizer_step_pre_hook(record_first_gradient)
    with patch.object(training, "plan_training_memory", record_plan):
        store = Store(directory / "store")
        all_settings = Settings(training=settings)
        loss = training.train_lora(directory / "lora", store, None, all_settings, record_progress).loss
    durations = [round(end - start, 2) for start, end in pairwise(timestamps)]
    result = {"seconds_per_step": round(median(durations[WARMUP_STEP_COUNT:]), 2), "step_seconds": durations}
    result |= {"loss": round(loss, 5)} | get_peak_memory()
    plain_gradient_path = options.output / f"{backbone}-gradient.pt"
    if variant == "plain":
        torch.save(gradients[0], plain_gradient_path)
        return result
    if plain_gradient_path.exists():
        result |= compare_gradients(gradients[0], plain_gradient_path)
    return result | {"plan": plans[0].format_summary()}
