"""Frozen linear layers that store their weights, and multiply, in float8 e4m3.

torchao 0.18 has no layer that does both and passes a gradient to its input. Its training layer keeps bf16 weights, its
weight-only layer multiplies in bf16 and saves a bf16 copy for the backward pass, and its FP8 product is for inference.
"""

from typing import Any

import torch
from torch import Tensor, nn

FP8_DTYPE = torch.float8_e4m3fn
FEATURE_ALIGNMENT = 16
"""The FP8 matrix kernels require `in_features` and `out_features` to be multiples of this."""
MIN_COMPUTE_CAPABILITY = (8, 9)


def supports_fp8(device: torch.device) -> bool:
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= MIN_COMPUTE_CAPABILITY


def quantize_linear_layers(block: nn.Module) -> None:
    """Replace each frozen `nn.Linear` under `block` with an `Fp8Linear`. LoRA layers are trainable, so they stay."""
    for name, layer in list(block.named_modules()):
        if type(layer) is not nn.Linear or layer.weight.requires_grad:
            continue
        if all(size % FEATURE_ALIGNMENT == 0 for size in layer.weight.shape):
            block.set_submodule(name, Fp8Linear(layer))


class Fp8Linear(nn.Module):
    """Weights have one scale per output feature; activations and gradients have one per token."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, scale = _quantize_rows(layer.weight)
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.scale = nn.Parameter(scale.flatten(), requires_grad=False)
        self.bias = layer.bias
        self.output_dtype = layer.weight.dtype

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., in_features) to (..., out_features), in the dtype of the original weights."""
        rows = inputs.flatten(0, -2).to(self.output_dtype)
        outputs: Any = _Fp8LinearFunction.apply(rows, self.weight, self.scale)
        outputs = outputs.to(self.output_dtype).unflatten(0, inputs.shape[:-1])
        return outputs if self.bias is None else outputs + self.bias


class _Fp8LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
        context.save_for_backward(weight, scale)
        return _multiply_fp8(rows, weight) * scale

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # pyright: ignore[reportIncompatibleMethodOverride]
        weight, scale = context.saved_tensors
        return _multiply_fp8(gradient * scale, weight.T.contiguous()), None, None


def _multiply_fp8(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows` (M, K) times the transpose of FP8 `weight` (N, K), as float32 (M, N)."""
    quantized_rows, row_scales = _quantize_rows(rows)
    unit_scale = row_scales.new_ones(())
    return torch._scaled_mm(quantized_rows, weight.T, unit_scale, unit_scale, out_dtype=torch.bfloat16) * row_scales


def _quantize_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return contiguous FP8 values (M, K) and the float32 scales (M, 1) that restore them."""
    scales = matrix.abs().amax(1, keepdim=True).float().clamp(min=1e-30) / torch.finfo(FP8_DTYPE).max
    return (matrix / scales).to(FP8_DTYPE).contiguous(), scales
