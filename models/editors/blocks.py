"""Applies a `MemoryPlan`, and compilation, to the repeated blocks of a transformer."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

from .fp8 import quantize_linear_layers
from .memory import Checkpointing, MemoryPlan
from .offloading import BlockOffloader

RECOMPILE_LIMIT = 32
"""Per function. Block classes, gradient modes and LoRA layers each need a graph; sequence lengths do not."""


def list_blocks(model: Any) -> list[nn.Module]:
    """Return the repeated blocks of a diffusers or transformers model, in execution order."""
    return [module for module in model.modules() if type(module).__name__ in model._no_split_modules]


def supports_compilation(device: torch.device) -> bool:
    """Triton generates the GPU kernels, and builds their launchers with a C compiler."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return device.type == "cuda" and bool(compiler) and find_spec("triton") is not None


def apply_memory_plan(model: Any, plan: MemoryPlan, device: torch.device) -> None:
    """Move `model` from host memory to `device`, quantizing and offloading its blocks."""
    blocks = list_blocks(model)
    if plan.is_quantized:
        for index, block in enumerate(blocks):
            quantize_linear_layers(block.to(device))
            block.to("cpu" if index in plan.offloaded_indices else device)
    if plan.offloaded_indices:
        BlockOffloader([blocks[index] for index in plan.offloaded_indices], device)
    model.to(device)


def wrap_block_forwards(transformer: Any, modes: list[Checkpointing], is_compiled: bool) -> None:
    """Blocks of one class and mode share a compiled graph, whose sequence lengths are symbolic."""
    functions = dict(FORWARD_FUNCTIONS)
    blocks = list_blocks(transformer)
    if is_compiled:
        torch._dynamo.config.recompile_limit = RECOMPILE_LIMIT
        torch._dynamo.config.specialize_float = True  # symbolic epsilons and LoRA scales would be traced twice
        functions = {
            mode: torch.compile(function, dynamic=True, fullgraph=True) for mode, function in functions.items()
        }
        blocks[0].register_forward_pre_hook(_require_input_gradients, with_kwargs=True)
    for block, mode in zip(blocks, modes, strict=True):
        block.forward = partial(functions[mode], type(block).forward, block)


def _require_input_gradients(_block: nn.Module, _arguments: tuple, keywords: dict[str, Any]) -> None:
    """Otherwise the first block, whose inputs come from frozen layers, would need a graph of its own."""
    if torch.is_grad_enabled():
        keywords["hidden_states"].requires_grad_()
        keywords["encoder_hidden_states"].requires_grad_()


def _run_block(forward: Callable, block: nn.Module, **keywords: Any) -> Any:
    return forward(block, **keywords)


def _run_block_with_selective_checkpoint(forward: Callable, block: nn.Module, **keywords: Any) -> Any:
    return checkpoint(forward, block, use_reentrant=False, context_fn=_create_selective_contexts, **keywords)


def _run_block_with_full_checkpoint(forward: Callable, block: nn.Module, **keywords: Any) -> Any:
    return checkpoint(forward, block, use_reentrant=False, **keywords)


def _get_checkpoint_policy(_context: Any, operator: Any, *_arguments: Any, **_keywords: Any) -> CheckpointPolicy:
    is_attention = "scaled_dot_product" in str(operator)
    return CheckpointPolicy.MUST_SAVE if is_attention else CheckpointPolicy.PREFER_RECOMPUTE


_create_selective_contexts = partial(create_selective_checkpoint_contexts, _get_checkpoint_policy)

FORWARD_FUNCTIONS = {
    Checkpointing.NONE: _run_block,
    Checkpointing.SELECTIVE: _run_block_with_selective_checkpoint,
    Checkpointing.FULL: _run_block_with_full_checkpoint,
}
