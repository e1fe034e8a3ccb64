"""Fits the gates' probes, and overwrites models/coefficients. It reads nothing from the reporting half.

python benchmarks/gates/fit.py DATA OUT
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1]))

import numpy as np
from common import list_photos_by_role, photos
from fitting import anatomy, figures, people, probes, scenes
from support.paper_weights import paper_models

from inshuman.models.presets import Models
from inshuman.schemas.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    keypoints = paper_models(arguments.out / "weights")["keypoints"]
    models = Models(Settings.model_validate({"preset": "lite", "models": {"keypoints": keypoints}}))
    examples = figures.load_examples(arguments.data, models, arguments.out)

    scene_samples = list(scenes.make_samples(arguments.data, examples, models.probes, np.random.default_rng(0)))
    scene_samples += scenes.draw_samples(models.probes, np.random.default_rng(0))
    probes.save_probe("surfaces", probes.fit_surfaces(scene_samples))
    probes.save_probe("scale", probes.fit_scale(scene_samples))

    backdrops = [photos.load_image(path) for path in list_photos_by_role(arguments.data, "coco")["scene"]]

    def make_samples(seed: int) -> list[people.Sample]:
        rng = np.random.default_rng(seed)
        return [
            sample for example in examples for sample in people.make_samples(example, backdrops, models.probes, rng)
        ]

    samples = make_samples(0)
    probes.save_probe("parts", probes.fit_parts(samples))  # each probe uses the ones before it
    probes.save_probe("anatomy", anatomy.fit_anatomy(samples + make_samples(1), np.random.default_rng(0)))
    probes.save_probe("outfit", probes.fit_outfit(samples))
    probes.save_probe("identity", probes.fit_identity(samples, np.random.default_rng(0)))


if __name__ == "__main__":
    main()
