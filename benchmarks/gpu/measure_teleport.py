"""Teleportraits for 2 people in 2 scenes at the paper's settings, beside the literal method.

A random SDXL draws no person, so fixed masks replace the detector and SAM, and fixed prompts the captioner.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from device import DEVICE, get_peak_memory, read_clock
from random_pipelines import prepare_pipeline
from skimage import data
from support.literal_teleportraits import make_fake_person_mask, record_unet_evaluations, run_reference_implementation

from inshuman.models.presets import Models
from inshuman.schemas.settings import Settings
from inshuman.schemas.vision import Box, Mask
from inshuman.storage.cache import Cache
from inshuman.storage.png import decode_png
from inshuman.tasks.generators import Request, teleportraits
from inshuman.vision.analyzed_image import AnalyzedImage
from inshuman.vision.operations import resize_image

PROMPTS = {"subject": "a man", "scene_prompt": "a person in a street"}
TINY_BLEND_STEPS = {"blend_from": 2, "blend_to": 1}


def create_person_mask(photo: AnalyzedImage, boxes: list[Box]) -> Mask:
    mask = np.zeros(photo.size[::-1], bool)
    mask[boxes[0].slices] = True
    return mask


def run_benchmark(options: argparse.Namespace, variant: str) -> dict[str, Any]:
    side, step_count = (64, 5) if options.tiny else (1024, 50)
    settings = Settings(
        preset="lite",
        model=prepare_pipeline("sdxl", options.output, options.tiny),
        sampling={"resolution": side, "steps": step_count, "device": DEVICE.type},
        teleportraits=PROMPTS | (TINY_BLEND_STEPS if options.tiny else {}),
    )
    patch.object(teleportraits, "get_inserted_person_mask", make_fake_person_mask).start()
    patch.object(AnalyzedImage, "subjects", [Box(0.35 * side, 0.1 * side, 0.65 * side, 0.9 * side)]).start()
    patch.object(AnalyzedImage, "get_person_mask", create_person_mask).start()
    models = Models(settings)
    cache = Cache(Path(tempfile.mkdtemp(dir=options.output)))
    images = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    photos = [AnalyzedImage.from_pixels(resize_image(image, (side, side)), models, cache) for image in images]
    generator = teleportraits.Teleportraits(settings)
    sampler = generator._get_sampler()
    evaluations = record_unet_evaluations(sampler.sdxl.unet)
    outputs = []
    durations = []
    generator.upcoming_requests = [
        Request(person, scene, scene.size, "", 0) for person in photos[:2] for scene in photos[2:]
    ]
    for person in photos[:2]:
        for scene in photos[2:]:
            start_time = read_clock()
            if variant == "literal":
                outputs.append(
                    run_reference_implementation(sampler, settings.teleportraits, person, scene, scene.size, side)
                )
            else:
                outputs.append(decode_png(generator.send(Request(person, scene, scene.size, "", 0))))
            durations.append(round(read_clock() - start_time, 1))
    result = {"pair_seconds": durations, "unet_evaluations": len(evaluations), "pixel_std": round(np.std(outputs), 1)}
    literal_images_path = options.output / "teleportraits-images.npy"
    if variant == "literal":
        np.save(literal_images_path, outputs)
    elif literal_images_path.exists():
        result["mean_pixel_difference"] = round(np.abs(np.load(literal_images_path).astype(float) - outputs).mean(), 2)
    return result | get_peak_memory()
