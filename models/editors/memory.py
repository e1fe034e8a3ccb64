"""Decides, from a transformer's config and the free memory, what is checkpointed, offloaded and quantized."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from ...schemas.errors import InshumanError
from .hardware import GB
from .offloading import BUFFER_COUNT

USABLE_MEMORY_FRACTION = 0.92
"""The remainder is for allocator fragmentation and library workspaces."""


class Checkpointing(Enum):
    """What the backward pass of a block recomputes."""

    NONE = "none"
    SELECTIVE = "selective"
    """Everything but attention, whose output is saved."""
    FULL = "full"


class MemoryPlan(NamedTuple):
    checkpointing: list[Checkpointing]
    """One entry per block, in execution order."""
    offloaded_indices: list[int]
    is_quantized: bool
    device_bytes: float
    host_bytes: float

    def format_summary(self) -> str:
        counts = ", ".join(f"{self.checkpointing.count(mode)} {mode.value}" for mode in Checkpointing)
        return (
            f"about {self.device_bytes / GB:.1f} GB on the device; checkpointing per block: {counts}; "
            f"{len(self.offloaded_indices)} blocks offloaded ({self.host_bytes / GB:.1f} GB); "
            f"{'FP8' if self.is_quantized else 'unquantized'} weights"
        )


class MemoryEstimate(NamedTuple):
    """In bytes, for one forward and backward pass."""

    block_bytes: Mapping[bool, Sequence[float]]
    """Each block's weights, by whether they are quantized. The keys are the permitted choices, in preference order."""
    activation_bytes: Mapping[Checkpointing, float]
    """What one block saves for the backward pass."""
    fixed_bytes: float
    """All other weights, the optimizer state, and temporary tensors."""


def plan_memory(
    model_name: str, estimate: MemoryEstimate, modes: Sequence[Checkpointing], device_bytes: float, host_bytes: float
) -> MemoryPlan:
    """Return the first plan that fits: unquantized before quantized, `modes` in order, fewest offloaded blocks.

    Raises:
        InshumanError: No plan fits in `device_bytes` of free device memory and `host_bytes` of free host memory.
    """
    device_budget = USABLE_MEMORY_FRACTION * device_bytes
    host_budget = USABLE_MEMORY_FRACTION * host_bytes
    plans = [
        _create_plan(estimate, is_quantized, mode, offloaded_count)
        for is_quantized, block_bytes in estimate.block_bytes.items()
        for mode in modes
        for offloaded_count in range(len(block_bytes) + 1)
    ]
    device_plans = [plan for plan in plans if plan.device_bytes <= device_budget]
    if not device_plans:
        required_bytes = min(plan.device_bytes for plan in plans) / USABLE_MEMORY_FRACTION
        raise InshumanError(
            f"{model_name} needs at least {required_bytes / GB:.1f} GB of memory on the device at this resolution, "
            f"and {device_bytes / GB:.1f} GB are available. No weights were downloaded."
        )
    for plan in device_plans:
        if plan.host_bytes <= host_budget:
            return _reduce_checkpointing(plan, estimate, device_budget)
    required_bytes = min(plan.host_bytes for plan in device_plans) / USABLE_MEMORY_FRACTION
    raise InshumanError(
        f"{model_name} needs {required_bytes / GB:.1f} GB of memory on the host for the weights that do not fit on the "
        f"device, and {host_bytes / GB:.1f} GB are available. No weights were downloaded. "
        "For training, training.quantization: auto halves the weights on a GPU with FP8 support."
    )


def _create_plan(estimate: MemoryEstimate, is_quantized: bool, mode: Checkpointing, offloaded_count: int) -> MemoryPlan:
    block_bytes = estimate.block_bytes[is_quantized]
    block_count = len(block_bytes)
    # Evenly spaced, so that the resident blocks compute while the next offloaded block is copied.
    offloaded_indices = [index * block_count // offloaded_count for index in range(offloaded_count)]
    host_bytes = sum(block_bytes[index] for index in offloaded_indices)
    buffer_bytes = BUFFER_COUNT * max((block_bytes[index] for index in offloaded_indices), default=0)
    weight_bytes = sum(block_bytes) - host_bytes + buffer_bytes
    device_bytes = estimate.fixed_bytes + weight_bytes + block_count * estimate.activation_bytes[mode]
    return MemoryPlan([mode] * block_count, offloaded_indices, is_quantized, device_bytes, host_bytes)


def _reduce_checkpointing(plan: MemoryPlan, estimate: MemoryEstimate, device_budget: float) -> MemoryPlan:
    """Use the remaining memory for the last blocks, whose activations the backward pass frees first."""
    mode = plan.checkpointing[0]
    block_count = len(plan.checkpointing)
    if mode is Checkpointing.NONE:
        return plan
    faster_mode = Checkpointing.SELECTIVE if mode is Checkpointing.FULL else Checkpointing.NONE
    extra_bytes = estimate.activation_bytes[faster_mode] - estimate.activation_bytes[mode]
    faster_count = min(int((device_budget - plan.device_bytes) // extra_bytes), block_count)
    return plan._replace(
        checkpointing=[mode] * (block_count - faster_count) + [faster_mode] * faster_count,
        device_bytes=plan.device_bytes + faster_count * extra_bytes,
    )
