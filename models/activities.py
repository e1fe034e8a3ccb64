"""Which places suit a person's clothes and activity, and which place a scene shows: zero-shot, with SigLIP.

benchmarks/matching.py writes activities.npz. It holds the captions' embeddings, so no text model is loaded.
"""

from functools import cache
from pathlib import Path

import numpy as np
import scipy

from ..schemas.vision import Floats

COEFFICIENTS_PATH = Path(__file__).with_name("activities.npz")


def classify_place(embedding: Floats) -> dict[str, float]:
    """Return the probability of each place, given a scene's (channels,) unit `embedding`."""
    return _sum_over_captions(embedding, "place")


def rate_places(embedding: Floats) -> dict[str, float]:
    """Return for each place the probability that it suits the people whose crop has the unit `embedding`."""
    return _sum_over_captions(embedding, "activity")


def _sum_over_captions(embedding: Floats, kind: str) -> dict[str, float]:
    """`{kind}_captions` is (captions, channels), scaled to give logits. `{kind}_weights` is (captions, places)."""
    coefficients = _load_coefficients()
    values = scipy.special.softmax(coefficients[f"{kind}_captions"] @ embedding) @ coefficients[f"{kind}_weights"]
    return {str(place): round(float(value), 3) for place, value in zip(coefficients["places"], values, strict=True)}


@cache
def _load_coefficients() -> dict[str, Floats]:
    with np.load(COEFFICIENTS_PATH) as arrays:
        return dict(arrays)
