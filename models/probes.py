"""Small networks on frozen DINOv2-small features. benchmarks/gates/fit.py fits them."""

from functools import cache
from pathlib import Path

import numpy as np
import scipy

from ..schemas.vision import Floats

COEFFICIENT_DIRECTORY = Path(__file__).with_name("coefficients")


def apply_probe(name: str, features: Floats) -> Floats:
    """Return (..., classes) probabilities for (..., channels) `features`."""
    return scipy.special.softmax(compute_logits(name, features), -1)


def compute_logits(name: str, features: Floats) -> Floats:
    return apply_layers(_load_layers(name), features)


def apply_layers(layers: list[Floats], features: Floats) -> Floats:
    """Apply linear `layers`, with a ReLU between them, to (..., channels) `features`."""
    first_layer, *other_layers = layers
    values = features @ first_layer[:-1] + first_layer[-1]
    for layer in other_layers:
        values = np.maximum(values, 0) @ layer[:-1] + layer[-1]
    return values


@cache
def _load_layers(name: str) -> list[Floats]:
    """Each layer is (inputs + 1, outputs), with the bias in the last row."""
    with np.load(COEFFICIENT_DIRECTORY / f"{name}.npz") as archive:
        return [layer.astype(np.float32) for layer in archive.values()]
