"""`erase`, the plain erase script, and a `cutout` build, with the `lite` networks at full size.

Random networks detect nothing. So each person is a magenta ellipse, and after DETR and SAM have run, their outputs
are overwritten with its box and mask, and SigLIP's scores admit every photo. The times include imports and loading.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import wraps
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from device import DEVICE, get_peak_memory, read_clock
from PIL import Image
from skimage import data

import inshuman
from inshuman.models import content, presets, runtime, sam
from inshuman.models.precision import CHECKED_WEIGHTS
from inshuman.models.torch_networks import Sam2Network
from inshuman.models.weights import SIGLIP

PHOTO_SIZES = [(640, 480), (480, 640), (640, 427), (612, 612)]
PERSON_LABEL = 1


def write_random_networks(directory: Path) -> None:
    """The subdirectories have the hub's names, so the baseline script, run in `directory`, loads them."""
    import transformers

    labels = {index: "person" if index == PERSON_LABEL else "N/A" for index in range(91)}
    detr_config = transformers.DetrConfig(id2label=labels, label2id={"person": PERSON_LABEL})
    dino_config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    components = {
        "facebook/detr-resnet-50": [
            transformers.DetrForObjectDetection(detr_config),
            transformers.DetrImageProcessor(),
        ],
        "facebook/sam2.1-hiera-tiny": [
            transformers.Sam2Model(transformers.Sam2Config()),
            transformers.Sam2Processor(transformers.Sam2ImageProcessor()),
        ],
        "facebook/dinov2-small": [transformers.Dinov2Model(dino_config)],
        SIGLIP: [transformers.SiglipModel(transformers.SiglipConfig(text_config={"num_hidden_layers": 1}))],
    }
    for name, network_components in components.items():
        for component in network_components:
            component.save_pretrained(directory / name)


def write_photos(directory: Path, photo_count: int, has_person: bool) -> None:
    directory.mkdir()
    rng = np.random.default_rng(has_person)
    backgrounds = [data.coffee(), data.rocket(), data.chelsea(), data.astronaut()]
    for index in range(photo_count):
        width, height = PHOTO_SIZES[index % len(PHOTO_SIZES)]
        background = np.roll(backgrounds[rng.integers(4)], rng.integers(0, 400, 2), (0, 1))
        pixels = cv2.resize(background, (width, height))
        if has_person:
            center = (int(width * rng.uniform(0.3, 0.7)), int(height * 0.55))
            cv2.ellipse(pixels, center, (height // 9, int(height * 0.35)), 0, 0, 360, (235, 20, 235), -1)
        noisy_pixels = (pixels + rng.normal(0, 8, (height, width, 1))).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy_pixels).save(directory / f"{index}.jpg", quality=95)


def overwrite_detections(output: Any, pixel_values: torch.Tensor, pixel_mask: torch.Tensor | None) -> None:
    """`pixel_values` is (batch, 3, height, width) with ImageNet normalization. `pixel_mask` is 0 on its padding."""
    is_magenta = (pixel_values[:, ::2].amin(1) - pixel_values[:, 1]) > 2.5
    is_image = torch.ones_like(is_magenta) if pixel_mask is None else pixel_mask > 0
    extents = []
    for axis in (1, 2):
        is_covered = is_magenta.sum(axis) > 3
        indices = torch.arange(is_covered.shape[1], device=is_covered.device)
        coordinates = indices / is_image.any(axis).sum(1, keepdim=True)
        extents.append((coordinates.where(is_covered, 1).amin(1), coordinates.where(is_covered, 0).amax(1)))
    (left, right), (top, bottom) = extents
    output.logits *= 0  # keeps NaN, so that an overflow in half precision still shows
    output.logits[..., -1] += 20
    output.logits[:, 0, PERSON_LABEL] += 40 * (right > left)
    output.pred_boxes[:, 0] = torch.stack([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], 1)


def draw_ellipses(logits: torch.Tensor, relative_boxes: torch.Tensor) -> torch.Tensor:
    """Return (boxes, rows, columns) `logits` with an ellipse in each of (boxes, 4) `relative_boxes`, in [0, 1]."""
    rows, columns = (torch.arange(count, device=logits.device) / count for count in logits.shape[1:])
    left, top, right, bottom = relative_boxes.T[..., None, None]
    x = (2 * columns - left - right) / (right - left)
    y = (2 * rows[:, None] - top - bottom) / (bottom - top)
    return 0 * logits + (40 * (1 - x**2 - y**2)).clamp(-20, 20)


def patch_network_outputs(batch_sizes: Counter[int]) -> None:
    from transformers import DetrForObjectDetection, Sam2Model

    detect = DetrForObjectDetection.forward
    segment = Sam2Model.forward
    decode = Sam2Network.decode

    @wraps(detect)
    def detect_ellipses(model: Any, pixel_values: torch.Tensor, **keywords: Any) -> Any:
        batch_sizes[len(pixel_values)] += 1
        output = detect(model, pixel_values, **keywords)
        overwrite_detections(output, pixel_values, keywords.get("pixel_mask"))
        return output

    @wraps(segment)
    def segment_ellipses(model: Any, **keywords: Any) -> Any:
        output = segment(model, **keywords)
        relative_boxes = keywords["input_boxes"][0] / model.config.prompt_encoder_config.image_size
        output.pred_masks[0, :, 0] = draw_ellipses(output.pred_masks[0, :, 0], relative_boxes)
        return output

    def decode_ellipses(network: Sam2Network, features: Any, boxes: torch.Tensor) -> list[torch.Tensor]:
        return [draw_ellipses(decode(network, features, boxes)[0], boxes / sam.INPUT_SIZE)]

    DetrForObjectDetection.forward = detect_ellipses
    Sam2Model.forward = segment_ellipses  # the baseline's entry point
    Sam2Network.decode = decode_ellipses
    content.compute_scores = lambda *_: {"full_body": 1}


def select_random_networks() -> None:
    """Make `lite` load the networks in the working directory, in the precision of the published ones on a GPU."""
    for role in ("people", "masks", "appearance", "probes", "content"):
        presets.PRESETS["lite"][role] = f"./{presets.PRESETS['lite'][role]}"
    presets.find_checked_weights = lambda name: CHECKED_WEIGHTS.get(name.removeprefix("./"))
    if DEVICE.type == "cuda":
        runtime.find_checked_weights = presets.find_checked_weights


def run_benchmark(options: argparse.Namespace, variant: str) -> dict[str, Any]:
    photo_count = 1 if options.tiny else 32
    directory = options.output / "photos"
    if not directory.exists():
        directory.mkdir()
        subprocess.run([sys.executable, __file__, directory], check=True)
        write_photos(directory / "people", photo_count, has_person=True)
        write_photos(directory / "scenes", photo_count, has_person=False)
    os.chdir(directory)
    output_directory = Path(tempfile.mkdtemp(dir=directory))
    batch_sizes = Counter[int]()
    result = {}
    start_time = time.perf_counter()
    patch_network_outputs(batch_sizes)
    import_seconds = time.perf_counter() - start_time
    if variant == "erase-baseline":
        sys.argv = [str(options.baseline), "people", str(output_directory)]
        runpy.run_path(str(options.baseline), run_name="__main__")
    else:
        result = run_product(variant, output_directory)
    result |= {"seconds": round(read_clock() - start_time, 1), "import_seconds": round(import_seconds, 1)}
    return result | {"photos": photo_count, "detector_batch_sizes": batch_sizes} | get_peak_memory()


def run_product(variant: str, output_directory: Path) -> dict[str, Any]:
    """The working directory contains the photos and networks. `build` needs Prefect to be installed."""
    select_random_networks()
    options: dict[str, Any] = {"preset": "lite"}
    if DEVICE.type == "cpu":
        options["workers"] = 2  # worker processes would not have the patches
    if variant == "erase":
        erased_photos = inshuman.erase("people", output_directory, **options).erased
        return {"people": sum(photo.people for photo in erased_photos)}
    result = inshuman.build("people", "scenes", store=output_directory / "store", generator="cutout", **options)
    skip_reasons = Counter(skipped.reason[:40] for skipped in result.skipped)
    return result.model_dump(include={"people", "scenes", "calls", "accepted", "rejected"}) | {"skipped": skip_reasons}


if __name__ == "__main__":
    write_random_networks(Path(sys.argv[1]))
