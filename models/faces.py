"""insightface's detector and recogniser."""

import warnings
from typing import Any

import cv2
import torch

from ..schemas.vision import Box, Face, Floats, Pixels
from .runtime import get_device
from .weights import get_weights_path


class InsightFace:
    def __init__(self, name: str) -> None:
        directory = get_weights_path(name)
        from insightface.app import FaceAnalysis

        # insightface calls a deprecated scikit-image method for each face, which a user cannot act on.
        warnings.filterwarnings("ignore", category=FutureWarning, module="insightface")

        self._model: Any = FaceAnalysis(str(directory), allowed_modules=["detection", "recognition"])
        if "recognition" not in self._model.models:
            raise FileNotFoundError("the directory contains no face recognition model")
        self._model.prepare(ctx_id=0 if get_device() == "cuda" else -1, det_size=(640, 640))

    def detect_faces(self, image: Pixels) -> list[Face]:
        padded, margin = _pad_as_bgr(image)
        return [
            Face(Box(*face.bbox.tolist()).translate(-margin, -margin), face.normed_embedding.tolist())
            for face in self._model.get(padded)
        ]

    def alignments(self, image: Pixels) -> list[Floats]:
        """Return for each face the (2, 3) affine matrix from `image` to the recogniser's input crop."""
        from insightface.utils.face_align import estimate_norm

        padded, margin = _pad_as_bgr(image)
        crop_size = self._model.models["recognition"].input_size[0]
        _, landmarks = self._model.det_model.detect(padded)
        return [estimate_norm(points - margin, crop_size) for points in landmarks]

    def in_torch(self) -> TorchRecogniser:
        return TorchRecogniser(self._model.models["recognition"])


class TorchRecogniser(torch.nn.Module):
    """The recognition network with frozen weights, differentiable with respect to its input."""

    def __init__(self, recogniser: Any) -> None:
        import onnx
        from onnx2torch import convert

        super().__init__()
        self.side = recogniser.input_size[0]
        self._mean = recogniser.input_mean
        self._std = recogniser.input_std
        graph = onnx.load(recogniser.model_file)
        self._network = convert(graph).eval().requires_grad_(False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        """Map (batch, 3, side, side) float32 RGB in [0, 255] to (batch, channels) unit vectors."""
        embeddings = self._network((crops - self._mean) / self._std)
        return torch.nn.functional.normalize(embeddings)


def _pad_as_bgr(image: Pixels) -> tuple[Pixels, int]:
    """Return the padded BGR image and the margin in pixels. The detector misses a face that fills the frame."""
    margin = max(image.shape) // 4
    padded = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
    return cv2.cvtColor(padded, cv2.COLOR_RGB2BGR), margin
