"""Fits the `traces` probe on planted holes, and overwrites its file in models/coefficients.

    python benchmarks/fit_erasure.py DATA OUT

It reads no people photo of the reporting half. OUT caches the features.
"""

import argparse
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

sys.path.insert(1, str(Path(__file__).with_name("gates")))

import numpy as np
from fitting.networks import fit_classifier
from planted_holes import plant_holes

from inshuman.models.presets import Models
from inshuman.models.probes import COEFFICIENT_DIRECTORY
from inshuman.schemas.settings import Settings
from inshuman.schemas.vision import Floats
from inshuman.tasks.erase.fill import fill_hole
from inshuman.vision.hole_patches import HolePatches

SEED_COUNT = 3
NEGATIVE_FRACTION = 0.25
"""Of the patches without a trace, which are 98% of all."""


class Example(NamedTuple):
    """The arrays are on one patch grid."""

    name: str
    features: Floats
    true_features: Floats
    hole: Floats
    trace: Floats


def load_examples(data_directory: Path, output_directory: Path, seed: int, models: Models) -> list[Example]:
    cache_path = output_directory / f"examples-{seed}.pickle"
    if not cache_path.exists():
        rows = []
        for planted in plant_holes(data_directory, seed):
            background = fill_hole(planted.photo, planted.hole, planted.avoid, models.inpainting)
            actual, expected = (
                HolePatches.from_image(image, planted.hole, models.probes) for image in (background, planted.truth)
            )
            rows.append(
                (
                    planted.name,
                    actual.features,
                    expected.features,
                    actual.compute_coverage(planted.hole),
                    actual.compute_coverage(planted.trace),
                )
            )
        output_directory.mkdir(parents=True, exist_ok=True)
        cache_path.write_bytes(pickle.dumps(rows))
    return [Example(*row) for row in pickle.loads(cache_path.read_bytes())]


def label_patches(example: Example) -> tuple[Floats, Floats]:
    """Return the probe's inputs, and targets from 0 to 1. A trace counts if it changes the features of its patch."""
    vicinity, descriptions = HolePatches(np.s_[:, :], example.features).describe_vicinity(example.hole)
    distances = 1 - np.vecdot(example.features, example.true_features)
    targets = np.interp(example.trace, (0, 0.08), (0, 1)) * np.interp(distances, (0.15, 0.35), (0, 1))
    return descriptions, targets[vicinity]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    models = Models(Settings(preset="lite"))
    examples = [
        example for seed in range(SEED_COUNT) for example in load_examples(arguments.data, arguments.out, seed, models)
    ]
    descriptions, targets = map(np.concatenate, zip(*map(label_patches, examples), strict=True))
    is_used = (targets > 0) | (np.random.default_rng(0).random(len(targets)) < NEGATIVE_FRACTION)
    labels = np.column_stack([1 - targets, targets])
    layers = fit_classifier(descriptions[is_used], labels[is_used], 48, step_count=2000, weight_decay=2, dropout=0.1)
    np.savez(COEFFICIENT_DIRECTORY / "traces.npz", *(layer.astype(np.float16) for layer in layers))
    print(f"Fitted on {len(examples)} holes.")


if __name__ == "__main__":
    main()
