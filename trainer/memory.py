"""Estimates the memory of a training step from the transformer's config, before any weights are downloaded."""

import torch

from ..models.editors import Editor
from ..models.editors.blocks import list_blocks, supports_compilation
from ..models.editors.fp8 import supports_fp8
from ..models.editors.hardware import GB, check_memory, get_free_bytes, get_host_bytes
from ..models.editors.memory import Checkpointing, MemoryEstimate, MemoryPlan, plan_memory
from ..schemas.errors import UsageError
from ..schemas.settings import TrainingSettings
from .lora import inject_lora

OPTIMIZER_BYTES_PER_PARAMETER = 16
"""The float32 weight, its gradient, and AdamW's two moments."""
SAVED_STATE_COUNTS = {Checkpointing.FULL: 1.05, Checkpointing.SELECTIVE: 2.1}
"""What a checkpointed block saves for the backward pass, in multiples of the hidden state (tokens, width)."""


def is_training_compiled(editor: Editor, settings: TrainingSettings) -> bool:
    return settings.compile and supports_compilation(editor.device)


def plan_training_memory(editor: Editor, settings: TrainingSettings) -> MemoryPlan:
    """Raise `InshumanError` if the run cannot fit."""
    if editor.device.type == "cpu":
        check_memory(editor.name, editor.weight_bytes["text_encoder"], editor.device)
    device_bytes = min(get_free_bytes(editor.device), (settings.max_memory_gb or float("inf")) * GB)
    modes = [Checkpointing.SELECTIVE, Checkpointing.FULL] if settings.gradient_checkpointing else [Checkpointing.NONE]
    estimate = estimate_training_memory(editor, settings)
    return plan_memory(editor.name, estimate, modes, device_bytes, get_host_bytes(editor.device, device_bytes))


def estimate_training_memory(editor: Editor, settings: TrainingSettings) -> MemoryEstimate:
    transformer = editor.create_meta_transformer()
    item_bytes = editor.dtype.itemsize
    block_sizes = [_count_parameters(block) for block in list_blocks(transformer)]
    other_weight_bytes = item_bytes * (_count_parameters(transformer) - sum(block_sizes))
    lora_size = sum(parameter.numel() for parameter in inject_lora(transformer, editor, settings).values())

    state_bytes = editor.max_token_count * transformer.inner_dim * item_bytes
    is_compiled = is_training_compiled(editor, settings)
    uncheckpointed_count = editor.compiled_state_count if is_compiled else editor.eager_state_count
    state_counts = SAVED_STATE_COUNTS | {Checkpointing.NONE: uncheckpointed_count}
    # The VAE's tensors are freed before the backward pass recomputes a block.
    temporary_bytes = max(editor.vae_bytes if settings.ffip else 0, 2 * uncheckpointed_count * state_bytes)
    return MemoryEstimate(
        block_bytes={
            is_quantized: [size * (1 if is_quantized else item_bytes) for size in block_sizes]
            for is_quantized in _list_quantization_choices(editor, settings)
        },
        activation_bytes={mode: count * state_bytes for mode, count in state_counts.items()},
        fixed_bytes=other_weight_bytes + OPTIMIZER_BYTES_PER_PARAMETER * lora_size + temporary_bytes,
    )


def _list_quantization_choices(editor: Editor, settings: TrainingSettings) -> list[bool]:
    is_supported = supports_fp8(editor.device)
    if settings.quantization != "fp8":
        return [False, True] if settings.quantization == "auto" and is_supported else [False]
    if not is_supported:
        raise UsageError(f"training.quantization: fp8 needs compute capability 8.9, which {editor.device} lacks.")
    return [True]


def _count_parameters(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
