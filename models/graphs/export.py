"""Regenerate the ONNX graphs in this directory from torch_networks.py.

    python -m inshuman.models.graphs.export [NAME...]

A graph contains no weights: it refers to the tensors of the published checkpoint by their keys. ONNX Runtime folds
the nodes that quantise them when it first loads the graph, so users export nothing.
"""

import sys
from functools import partial
from importlib.metadata import distribution
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from .. import torch_networks
from ..onnx_runtime import get_graph_path, load_checkpoint
from ..precision import CHECKED_WEIGHTS, find_checked_weights
from ..sam import INPUT_SIZE
from .quantization import TRANSLATIONS, op, quantize_linear_layers, quantize_resnet

GRAPHS = {
    "detr-resnet-50": (torch_networks.DetrNetwork, ["model.encoder.*", "model.decoder.*.mlp.*"]),
    "sam2.1-hiera-tiny": (torch_networks.Sam2Network, ["vision_encoder.backbone.*", "mask_decoder.transformer.*"]),
    "sam-vit-b": (torch_networks.SamNetwork, ["image_encoder.blocks.*"]),
    # Quantising DINOv2's first two layers corrupts some patches, and quantising base's fc2 corrupts all of them.
    "dinov2-small": (torch_networks.DinoNetwork, ["encoder.layer.[2-9].*", "encoder.layer.1?.*"]),
    "dinov2-base": (torch_networks.DinoNetwork, ["encoder.layer.[2-9].*[!2]", "encoder.layer.1?.*[!2]"]),
    "siglip-base-patch16-224": (torch_networks.SiglipNetwork, ["*encoder.layers.*"]),
}
"""Each graph's network, and glob patterns for the linear layers that run in int8."""
CALIBRATION_PHOTOS = {
    "ultralytics": ["ultralytics/assets/bus.jpg", "ultralytics/assets/zidane.jpg"],
    "insightface": ["insightface/data/images/t1.jpg"],
    "scikit-image": [
        f"skimage/data/{name}.png" for name in ("astronaut", "camera", "chelsea", "coffee", "motorcycle_left")
    ],
}
"""Sample photos, by the package that ships them."""


def load_calibration_images() -> list[Tensor]:
    paths = [distribution(package).locate_file(file) for package, files in CALIBRATION_PHOTOS.items() for file in files]
    return [torch.tensor(np.array(Image.open(str(path)).convert("RGB").resize((512, 512)))) for path in paths]


def resize_bicubic(grid: Tensor, row_count: int, column_count: int) -> Tensor:
    """Resize square (side, side, channels) `grid` with two matrices: ONNX Runtime's Resize is slow on many channels."""
    side = len(grid)
    identity = torch.eye(side)[None, None]
    row_weights = functional.interpolate(identity, (row_count, side), mode="bicubic")[0, 0]
    column_weights = functional.interpolate(identity, (column_count, side), mode="bicubic")[0, 0]
    return column_weights @ (row_weights @ grid.reshape(side, -1)).reshape(row_count, side, -1)


def interpolate_hiera_positions(backbone: Any, shape: tuple[int, int]) -> Tensor:
    window = backbone.pos_embed_window[0].permute(1, 2, 0)
    tiled_windows = window.repeat(shape[0] // len(window), shape[1] // len(window), 1)
    return resize_bicubic(backbone.pos_embed[0].permute(1, 2, 0), *shape) + tiled_windows


def interpolate_dino_positions(embeddings: Any, _tokens: Tensor, height: int, width: int) -> Tensor:
    class_position, patch_positions = embeddings.position_embeddings.tensor_split([1], dim=1)
    side = embeddings.config.image_size // embeddings.patch_size
    row_count, column_count = height // embeddings.patch_size, width // embeddings.patch_size
    grid = resize_bicubic(patch_positions.reshape(side, side, -1), row_count, column_count)
    return torch.cat([class_position, grid.flatten(0, 1)[None]], dim=1)


def trace_network(network: torch_networks.Network) -> ir.Model:
    dynamic = torch.export.Dim.DYNAMIC
    if isinstance(network, torch_networks.SamNetwork | torch_networks.Sam2Network):
        inputs = torch.zeros(INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8), torch.zeros(3, 4)
        dynamic_shapes = None, ({0: dynamic},)
    elif isinstance(network, torch_networks.SiglipNetwork):
        inputs = (torch.zeros(*[network.model.config.image_size] * 2, 3, dtype=torch.uint8),)
        dynamic_shapes = None
    else:
        inputs = (torch.zeros(448, 672, 3, dtype=torch.uint8),)
        dynamic_shapes = ({0: dynamic, 1: dynamic},)
    exported = torch.export.export(network, inputs, dynamic_shapes=dynamic_shapes)
    program: Any = torch.onnx.export(
        exported, custom_translation_table=TRANSLATIONS, opset_version=op.version, optimize=False, verbose=False
    )
    return program.model


def strip_weights(model: ir.Model, checkpoint: dict[str, Any]) -> None:
    """Replace each initializer that equals a tensor of `checkpoint` with a reference to its key, and simplify."""
    keys = {(array.shape, array.tobytes()): key for key, array in checkpoint.items()}
    weights = {}
    for value in list(model.graph.initializers.values()):
        array = value.const_value.numpy()  # pyright: ignore[reportOptionalMemberAccess]
        if key := keys.get((array.shape, array.tobytes())):
            del model.graph.initializers[str(value.name)]
            value.replace_all_uses_with(weights.setdefault(key, value))
    # As graph inputs, the weights are not folded into the file.
    for key, value in weights.items():
        value.name = key
        value.const_value = None
        model.graph.inputs.append(value)
    onnxscript.optimizer.optimize(model)
    for key, value in weights.items():
        model.graph.inputs.remove(value)
        if value.uses():
            value.const_value = ir.ExternalTensor("checkpoint", None, None, value.dtype, shape=value.shape, name=key)
            model.graph.register_initializer(value)


def strip_metadata(model: ir.Model) -> None:
    """Remove stack traces, which contain local paths."""
    model.graph.metadata_props.clear()
    for value in [*model.graph.inputs, *model.graph.initializers.values()]:
        value.metadata_props.clear()
    for node in model.graph.all_nodes():
        node.name = None
        node.metadata_props.clear()
        for value in node.outputs:
            value.metadata_props.clear()


def export_graph(name: str) -> None:
    checked = find_checked_weights(name)
    if checked is None:
        raise ValueError(f"{name} is not in CHECKED_WEIGHTS")
    network_class, int8_patterns = GRAPHS[checked.graph_name]
    network = network_class(name).eval().requires_grad_(False)
    if network_class is not torch_networks.SamNetwork:
        network.model.set_attn_implementation("eager")  # the translation of SDPA adds passes that mask NaNs
    if network_class is torch_networks.DinoNetwork:
        embeddings = network.model.embeddings
        embeddings.interpolate_pos_encoding = partial(interpolate_dino_positions, embeddings)
    if network_class is torch_networks.Sam2Network:
        backbone = network.model.vision_encoder.backbone
        backbone._get_pos_embed = partial(interpolate_hiera_positions, backbone)
    if network_class is torch_networks.DetrNetwork:
        quantize_resnet(network, load_calibration_images())
    quantize_linear_layers(network.model, int8_patterns)
    model = trace_network(network)
    strip_weights(model, load_checkpoint(name))
    strip_metadata(model)
    get_graph_path(checked).write_bytes(ir.to_proto(model).SerializeToString())


if __name__ == "__main__":
    for model_name in sys.argv[1:] or CHECKED_WEIGHTS:
        export_graph(model_name)
