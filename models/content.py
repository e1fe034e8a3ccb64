"""Content classification with SigLIP: zero-shot captions, and small probes on its patch tokens.

benchmarks/content/fit.py writes content.npz. It holds the captions' embeddings, so no text model is loaded.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy

from ..schemas.hashing import compute_sha256
from ..schemas.vision import Floats, Pixels
from .runtime import load_runner, resize_input

COEFFICIENTS_PATH = Path(__file__).with_name("content.npz")
INPUT_SIDE = 224
MAX_KEPT_EMBEDDINGS = 30_000
"""About 100 MB."""
TOP_PATCH_COUNTS = {"watermark": 2, "collage": 8, "screenshot": 30, "drawing": 196}
"""The outputs of the patch network. An image's score is the mean of that many of its highest patch logits."""


class SiglipClassifier:
    def __init__(self, name: str, thread_count: int) -> None:
        self._embeddings: dict[str, Floats] = {}
        """By the hash of the input. Matching embeds the scenes that screening has classified."""
        self._run_network = load_runner("SiglipNetwork", name, thread_count)
        with np.load(COEFFICIENTS_PATH) as arrays:
            self._coefficients = {name: _widen_floats(array) for name, array in arrays.items()}

    def classify(self, image: Pixels) -> dict[str, float]:
        resized = resize_input(image, (INPUT_SIDE, INPUT_SIDE))
        embedding, tokens = self._run_network(resized)
        if len(self._embeddings) < MAX_KEPT_EMBEDDINGS:
            self._embeddings[compute_sha256(resized)] = embedding
        return compute_scores(embedding, np.hstack(list(tokens)), self._coefficients)

    def embed(self, image: Pixels) -> Floats:
        """Return a (channels,) float32 unit vector in the space of SigLIP's text embeddings."""
        resized = resize_input(image, (INPUT_SIDE, INPUT_SIDE))
        embedding = self._embeddings.get(compute_sha256(resized))
        return self._run_network(resized)[0] if embedding is None else embedding


def _widen_floats(array: Floats) -> Floats:
    return array.astype(np.float32) if array.dtype == np.float16 else array


def compute_scores(embedding: Floats, tokens: Floats, coefficients: Mapping[str, Floats]) -> dict[str, float]:
    """`embedding` is (channels,) and `tokens` (patches, features). A label with two scores gets the higher."""
    caption_logits = coefficients["captions"] @ embedding
    scores = {
        str(label): float(
            np.subtract(
                scipy.special.logsumexp(caption_logits[signs > 0]), scipy.special.logsumexp(caption_logits[signs < 0])
            )
            - limit
        )
        for label, signs, limit in zip(*(coefficients[key] for key in ("labels", "signs", "limits")), strict=True)
    }
    hidden = np.maximum(tokens @ coefficients["hidden_weights"] + coefficients["hidden_biases"], 0)
    patch_logits = np.sort(hidden @ coefficients["output_weights"] + coefficients["output_biases"], axis=0)
    for index, (label, count) in enumerate(TOP_PATCH_COUNTS.items()):
        scores[label] = max(float(patch_logits[-count:, index].mean()), scores.get(label, -np.inf))
    rotation_logits = compute_layout_features(embedding, tokens) @ coefficients["rotation_weights"]
    return scores | {"rotated": float((rotation_logits + coefficients["rotation_biases"]).max())}


def compute_layout_features(embedding: Floats, tokens: Floats) -> Floats:
    """Return `embedding`, the mean token of the last two layers, and the last layer's top half less its bottom half."""
    top, bottom = (half.mean(0) for half in np.split(tokens[:, len(embedding) :], 2))
    return np.concatenate([embedding, (top + bottom) / 2, (top - bottom)[len(embedding) :]])
