"""UNet evaluations for 5 people in 5 scenes at the paper's 50 steps, with and without the generator's caching.

    python benchmarks/teleportraits.py

The SDXL is tiny and random, so a fixed mask replaces the detector. The counts do not depend on the weights.
"""

import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import photos
from support.literal_teleportraits import make_fake_person_mask, record_unet_evaluations, run_reference_implementation
from support.tiny_sdxl import write_tiny_sdxl

from inshuman.models.presets import Models
from inshuman.schemas.settings import Settings
from inshuman.storage.cache import Cache
from inshuman.storage.png import decode_png
from inshuman.tasks.generators import Request, teleportraits
from inshuman.vision.analyzed_image import AnalyzedImage

SIDE = 64

with (
    tempfile.TemporaryDirectory() as directory,
    patch.object(teleportraits, "get_inserted_person_mask", make_fake_person_mask),
):
    prompts = {"subject": "a man", "scene_prompt": "a person in a street"}
    model = write_tiny_sdxl(Path(directory, "sdxl"))
    settings = Settings(preset="lite", model=model, sampling={"resolution": SIDE}, teleportraits=prompts)
    models = Models(settings)
    cache = Cache(Path(directory, "cache"))
    generator = teleportraits.Teleportraits(settings)
    people = [AnalyzedImage.from_pixels(photos.make_person_photo(index)[0], models, cache) for index in range(5)]
    scenes = [AnalyzedImage.from_pixels(photos.draw_street(index, (256, 256)), models, cache) for index in range(5)]
    for person in people:
        person.get_person_mask(person.subjects)
    sampler = generator._get_sampler()
    pairs = [(person, scene) for person in people for scene in scenes]
    evaluations = record_unet_evaluations(sampler.sdxl.unet)
    implementations = {
        "literal": lambda person, scene: run_reference_implementation(
            sampler, settings.teleportraits, person, scene, (SIDE, SIDE), SIDE
        ),
        "generator": lambda person, scene: decode_png(generator.send(Request(person, scene, scene.size, "", 0))),
    }
    outputs = {}
    for name, generate_image in implementations.items():
        evaluations.clear()
        start_time = time.perf_counter()
        outputs[name] = [generate_image(*pair) for pair in pairs]
        print(f"{name}: {len(evaluations):,} evaluations, {time.perf_counter() - start_time:.0f} s", flush=True)
    print(f"{sum(map(np.array_equal, *outputs.values(), strict=True))} of {len(pairs)} images are identical")
