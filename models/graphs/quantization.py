"""Replace a network's layers with placeholders that export as ONNX Runtime's int8 operators.

Linear layers scale their input for each image. Convolutions use calibrated ranges, so that ResNet's activations stay
in uint8 from one layer to the next.
"""

from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset21
from torch import Tensor, nn
from torch.nn import functional

from ..torch_networks import Network, detach_batch_norms, fuse_batch_norm

MAX_WEIGHT_LEVEL = 63.0
"""7 bits: without VNNI, x86 sums pairs of uint8 x int8 products in an int16, which 8-bit weights would saturate."""
MIN_INPUT_CHANNELS = 64
"""A narrower layer spends more time on quantisation than it saves."""
RESNET_ACTIVATIONS = ("*.maxpool", "*.layer?.*.act?", "*.layer?.*.conv3", "*.downsample")
"""Glob patterns for the modules whose outputs are the inputs and outputs of ResNet's convolutions and additions."""
op: Any = opset21


@torch.library.custom_op("inshuman::int8_linear", mutates_args=())
def int8_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A placeholder that `translate_linear` replaces."""
    raise NotImplementedError


@torch.library.custom_op("inshuman::round_weight", mutates_args=())
def round_weight(weight: Tensor) -> Tensor:
    """A placeholder that `translate_weight` replaces."""
    raise NotImplementedError


@torch.library.custom_op("inshuman::round_activation", mutates_args=())
def round_activation(inputs: Tensor, low: float, high: float) -> Tensor:
    """A placeholder that `translate_activation` replaces."""
    raise NotImplementedError


int8_linear.register_fake(functional.linear)
round_weight.register_fake(lambda weight: torch.empty_like(weight))
round_activation.register_fake(lambda inputs, low, high: torch.empty_like(inputs))


def quantize_weight(weight: Any) -> tuple[Any, Any, Any]:
    """Return the int8 levels of float32 `weight` (outputs, ...), and the scale and zero point of each output."""
    magnitudes = op.ReduceMax(op.Abs(op.Flatten(weight)), [1], keepdims=0)
    scales = op.Div(op.Max(magnitudes, 1e-12), MAX_WEIGHT_LEVEL)
    zero_points = op.Cast(op.Mul(scales, 0.0), to=ir.DataType.INT8)
    return op.QuantizeLinear(weight, scales, zero_points, axis=0), scales, zero_points


def translate_linear(inputs: Any, weight: Any, bias: Any) -> Any:
    levels, scale, zero_point = op.DynamicQuantizeLinear(inputs)
    weight_levels, weight_scales, _ = quantize_weight(weight)
    products = op.MatMulInteger(levels, op.Transpose(weight_levels, perm=[1, 0]), zero_point)
    outputs = op.Mul(op.Cast(products, to=ir.DataType.FLOAT), op.Mul(scale, weight_scales))
    return op.Add(outputs, bias)


def translate_weight(weight: Any) -> Any:
    return op.DequantizeLinear(*quantize_weight(weight), axis=0)


def translate_activation(inputs: Any, low: float, high: float) -> Any:
    """ONNX Runtime fuses a convolution or an addition between two of these into a uint8 operator."""
    step = (high - low) / 255
    scale = op.Constant(value=ir.tensor(np.array(step, np.float32)))
    zero_point = op.Constant(value=ir.tensor(np.array(round(-low / step), np.uint8)))
    return op.DequantizeLinear(op.QuantizeLinear(inputs, scale, zero_point), scale, zero_point)


OPERATORS: Any = torch.ops.inshuman
TRANSLATIONS = {
    OPERATORS.int8_linear.default: translate_linear,
    OPERATORS.round_weight.default: translate_weight,
    OPERATORS.round_activation.default: translate_activation,
}


def select_modules(model: nn.Module, patterns: Sequence[str]) -> list[Any]:
    return [module for name, module in model.named_modules() if any(fnmatch(name, pattern) for pattern in patterns)]


def quantize_linear_layers(model: nn.Module, patterns: Sequence[str]) -> None:
    for layer in select_modules(model, patterns):
        if isinstance(layer, nn.Linear) and layer.in_features >= MIN_INPUT_CHANNELS:
            _replace_forward(layer, _run_int8_linear)


def _replace_forward(layer: Any, forward: Callable[[Any, Tensor], Tensor]) -> None:
    layer.forward = partial(forward, layer)


def _run_int8_linear(layer: Any, inputs: Tensor) -> Tensor:
    return int8_linear(inputs, layer.weight, layer.bias)


def quantize_resnet(network: Network, images: Sequence[Tensor]) -> None:
    """`images` are the (height, width, 3) uint8 inputs on which the activations' ranges are calibrated."""
    for convolution, norm in list(detach_batch_norms(network.model)):
        convolution.norm = norm
        _replace_forward(convolution, _run_fused_convolution)
    modules = select_modules(network.model, RESNET_ACTIVATIONS)
    for module, (low, high) in zip(modules, _measure_ranges(network, modules, images), strict=True):
        module.register_forward_hook(lambda _, __, output, low=low, high=high: round_activation(output, low, high))


def _run_fused_convolution(convolution: Any, inputs: Tensor) -> Tensor:
    weight, bias = fuse_batch_norm(convolution, convolution.norm)
    if torch.compiler.is_exporting() and convolution.in_channels >= MIN_INPUT_CHANNELS:
        weight = round_weight(weight)
    return functional.conv2d(inputs, weight, bias, convolution.stride, convolution.padding)


def _measure_ranges(network: Network, modules: Sequence[nn.Module], images: Sequence[Tensor]) -> list[list[float]]:
    """Return the minimum and the maximum of the output of each of `modules`, averaged over `images`."""
    ranges: dict[nn.Module, list[Tensor]] = {module: [] for module in modules}
    hooks = [
        module.register_forward_hook(lambda module, _, output: ranges[module].append(torch.stack(output.aminmax())))
        for module in modules
    ]
    for image in images:
        network(image)
    for hook in hooks:
        hook.remove()
    return [torch.stack(values).mean(0).tolist() for values in ranges.values()]
