"""The networks that only the evaluator uses."""

import warnings
from importlib.resources import files
from typing import Any

import timm
import torch
from transformers import AutoImageProcessor, AutoModel, AutoProcessor

from ..schemas.vision import Floats, Pixels
from .hub import load_pretrained
from .runtime import get_device
from .weights import get_weights_path


def _to_unit_vector(vectors: torch.Tensor) -> Floats:
    """Convert a (1, channels) tensor to a (channels,) float32 unit vector."""
    return torch.nn.functional.normalize(vectors[0].float(), dim=-1).cpu().numpy()


def _load_timm_model(directory: str) -> torch.nn.Module:
    return timm.create_model(f"local-dir:{directory}", pretrained=True)


class ClassToken:
    """DINO, or any other vision transformer, with its own preprocessing."""

    def __init__(self, name: str) -> None:
        self._processor: Any = load_pretrained(name, AutoImageProcessor.from_pretrained)
        self._model: Any = load_pretrained(name, AutoModel.from_pretrained).to(get_device(), torch.float32)

    def encode_image(self, image: Pixels) -> Floats:
        inputs = self._processor(image, return_tensors="pt").to(get_device())
        with torch.inference_mode():
            return _to_unit_vector(self._model(**inputs).last_hidden_state[:, 0])


class Clip:
    """CLIP or SigLIP."""

    def __init__(self, name: str) -> None:
        self._processor: Any = load_pretrained(name, AutoProcessor.from_pretrained)
        self._model: Any = load_pretrained(name, AutoModel.from_pretrained).to(get_device(), torch.float32)

    def encode_image(self, image: Pixels) -> Floats:
        inputs = self._processor(images=image, return_tensors="pt").to(get_device())
        with torch.inference_mode():
            return _to_unit_vector(self._model.get_image_features(**inputs).pooler_output)

    def encode_text(self, text: str) -> Floats:
        max_length = self._model.config.text_config.max_position_embeddings
        # SigLIP reads the last position, so it needs the padding that it was trained with.
        inputs = self._processor(
            text=[text], padding="max_length", max_length=max_length, truncation=True, return_tensors="pt"
        )
        with torch.inference_mode():
            return _to_unit_vector(self._model.get_text_features(**inputs.to(get_device())).pooler_output)


class Lpips:
    """LPIPS's linear layers on torchvision's VGG-16. `name` is timm's copy on the hub, or a `.pth` file."""

    def __init__(self, name: str) -> None:
        from lpips import LPIPS

        if name.endswith(".pth"):
            vgg_weights = torch.load(get_weights_path(name), map_location="cpu", weights_only=True)
        else:
            vgg_weights = load_pretrained(name, _load_timm_model).state_dict()
        with warnings.catch_warnings(action="ignore"):  # lpips passes deprecated arguments to torchvision
            model: Any = LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
        # This file's format needs `weights_only=False`. It ships in the lpips package, whose code is trusted.
        linear_path = files("lpips") / "weights/v0.1/vgg.pth"
        linear_weights = torch.load(str(linear_path), map_location="cpu", weights_only=False)
        model.load_state_dict(linear_weights, strict=False)
        backbone_weights = {key: vgg_weights[f"features.{key.partition('.')[2]}"] for key in model.net.state_dict()}
        model.net.load_state_dict(backbone_weights)
        self._model = model.to(get_device())

    def compute_distance(self, first: Pixels, second: Pixels) -> float:
        batches = [torch.from_numpy(image).permute(2, 0, 1)[None] for image in (first, second)]
        images = [batch.to(get_device()) / 255 for batch in batches]
        with torch.inference_mode():
            return float(self._model(*images, normalize=True))
