"""Keeps the frozen weights of transformer blocks in host memory, and copies them to the device ahead of use."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

ALIGNMENT_BYTES = 256
CHUNK_BYTES = 2**26
"""PyTorch rounds each pinned allocation up to a power of two, so a block is pinned in chunks of this size."""
BUFFER_COUNT = 2


class BlockOffloader:
    """Installs itself as hooks on `blocks`, which must be in execution order.

    The frozen parameters of block `index` are permanent views of device buffer `index % BUFFER_COUNT`. So compiled
    graphs and tensors saved for the backward pass stay valid, and only the buffer's content changes.
    """

    def __init__(self, blocks: Sequence[nn.Module], device: torch.device) -> None:
        self._device = device
        self._backend = torch.get_device_module(device)
        self._copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else torch.cpu.Stream()
        buffer_bytes = max(_compute_offsets(_list_frozen_parameters(block))[-1] for block in blocks)
        self._buffers = torch.empty(BUFFER_COUNT, buffer_bytes, dtype=torch.uint8, device=device)
        self._buffered_indices: list[int | None] = [None] * BUFFER_COUNT
        self._active_index: int | None = None
        self._host_chunks = [self._offload_block(index, block) for index, block in enumerate(blocks)]
        for index, block in enumerate(blocks):
            block.register_forward_pre_hook(partial(self._load_block, index, index + 1))
            block.register_forward_hook(partial(self._register_backward_hooks, index))

    def _offload_block(self, index: int, block: nn.Module) -> list[Tensor]:
        """Rebind the frozen parameters to their device buffer, and return their bytes as uint8 host chunks."""
        parameters = _list_frozen_parameters(block)
        *offsets, byte_count = _compute_offsets(parameters)
        host_bytes = torch.empty(byte_count, dtype=torch.uint8)
        for parameter, offset in zip(parameters, offsets, strict=True):
            _view_like(host_bytes, offset, parameter).copy_(parameter)
            parameter.data = _view_like(self._buffers[index % BUFFER_COUNT], offset, parameter)
        return [chunk.pin_memory() if self._device.type == "cuda" else chunk for chunk in host_bytes.split(CHUNK_BYTES)]

    def _register_backward_hooks(self, index: int, _block: nn.Module, _arguments: Any, outputs: Any) -> None:
        for output in outputs if isinstance(outputs, tuple) else (outputs,):
            if output.requires_grad:
                output.register_hook(partial(self._load_block, index, index - 1))

    def _load_block(self, index: int, next_index: int, *_hook_arguments: Any) -> None:
        """Make the compute stream wait for block `index`, and prefetch block `next_index`."""
        if index != self._active_index:  # a block's second backward hook must not wait for the prefetch
            self._active_index = index
            self._enqueue_copy(index)
            self._backend.current_stream(self._device).wait_stream(self._copy_stream)
        self._enqueue_copy(next_index)

    def _enqueue_copy(self, index: int) -> None:
        if not 0 <= index < len(self._host_chunks) or index in self._buffered_indices:
            return
        self._buffered_indices[index % BUFFER_COUNT] = index
        self._copy_stream.wait_stream(self._backend.current_stream(self._device))  # it may still read the buffer
        device_chunks = self._buffers[index % BUFFER_COUNT].split(CHUNK_BYTES)
        with self._backend.stream(self._copy_stream):
            for device_chunk, host_chunk in zip(device_chunks, self._host_chunks[index], strict=False):
                device_chunk[: len(host_chunk)].copy_(host_chunk, non_blocking=True)


def _list_frozen_parameters(block: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in block.parameters() if not parameter.requires_grad]


def _compute_offsets(parameters: Sequence[Tensor]) -> list[int]:
    """Return each parameter's aligned byte offset, followed by the total byte count."""
    return list(accumulate((tensor.nbytes + -tensor.nbytes % ALIGNMENT_BYTES for tensor in parameters), initial=0))


def _view_like(buffer: Tensor, offset: int, tensor: Tensor) -> Tensor:
    """View the uint8 `buffer` from `offset` with the shape and dtype of `tensor`.

    Slicing the storage gives each view the storage offset 0, so all blocks satisfy the same compilation guards.
    """
    start = buffer.storage_offset() + offset
    storage = buffer.untyped_storage()[start : start + tensor.nbytes]
    return tensor.new_empty(0, device=buffer.device).set_(storage).view(tensor.shape)
