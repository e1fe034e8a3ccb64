"""Mask-guided self-attention: the generated image also attends to the person's tokens in the reference."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

UP_BLOCKS = slice(1, 4)
"""The paper's up-2, up-3 and up-4, of the six groups of transformer layers in the UNet's decoder."""

Tokens = dict[str, Tensor]
"""By layer name, its inputs (person tokens, features) at one step. Keys and values would need twice the memory."""
IndexGetter = Callable[[int], Tensor]
"""Maps a layer's token count to the int64 indices (person tokens,) on the device."""


def list_personalised_layers(unet: Any) -> list[str]:
    prefixes = [
        f"up_blocks.{block_index}.attentions.{group_index}."
        for block_index, block in enumerate(unet.up_blocks)
        for group_index in range(len(getattr(block, "attentions", ())))
    ]
    return [name for name in unet.attn_processors if name.startswith(tuple(prefixes[UP_BLOCKS])) and ".attn1." in name]


def create_index_getter(mask: Tensor, device: torch.device) -> IndexGetter:
    """`mask` is bool (side, side). Indices are cached, because boolean indexing would synchronize in every layer."""

    @cache
    def get_person_indices(token_count: int) -> Tensor:
        covered_fractions = adaptive_avg_pool2d(mask[None].float(), math.isqrt(token_count)).flatten()
        return (covered_fractions > 0.5).nonzero()[:, 0].to(device)

    return get_person_indices


class MaskGuidedAttention:
    """Installs its processors in a UNet. Outside `record_tokens` and `inject_tokens` they call the original ones."""

    def __init__(self, unet: Any) -> None:
        self._get_person_indices: IndexGetter | None = None
        self._tokens: Tokens = {}
        self._both_branches = False
        processors = unet.attn_processors
        unet.set_attn_processor(
            processors | {name: _Processor(self, name, processors[name]) for name in list_personalised_layers(unet)}
        )

    @contextmanager
    def record_tokens(self, get_person_indices: IndexGetter) -> Iterator[Tokens]:
        self._get_person_indices = get_person_indices
        self._tokens = {}
        try:
            yield self._tokens
        finally:
            self._get_person_indices = None
            self._tokens = {}

    @contextmanager
    def inject_tokens(self, tokens: Tokens, both_branches: bool = False) -> Iterator[None]:
        self._tokens = tokens
        self._both_branches = both_branches
        try:
            yield
        finally:
            self._tokens = {}

    def compute_attention(self, name: str, processor: Any, layer: Any, hidden_states: Tensor) -> Tensor:
        """`hidden_states` and the result are (branches, tokens, features), with the conditional branch last."""
        if self._get_person_indices is not None:
            self._tokens[name] = hidden_states[-1, self._get_person_indices(hidden_states.shape[1])]
            return processor(layer, hidden_states)
        reference_tokens = self._tokens.get(name)
        if reference_tokens is None or not len(reference_tokens):
            return processor(layer, hidden_states)
        guided_count = len(hidden_states) if self._both_branches else 1
        unguided_states, guided_states = hidden_states.split([len(hidden_states) - guided_count, guided_count])
        # The layer projects this longer sequence to its keys and values.
        context = torch.cat([guided_states, reference_tokens.expand(guided_count, -1, -1)], 1)
        guided_output = processor(layer, guided_states, context)
        return torch.cat([processor(layer, unguided_states), guided_output]) if len(unguided_states) else guided_output


class _Processor:
    def __init__(self, attention: MaskGuidedAttention, name: str, original_processor: Any) -> None:
        self._attention, self._name, self._original_processor = attention, name, original_processor

    def __call__(self, layer: Any, hidden_states: Tensor, **_: Any) -> Tensor:
        return self._attention.compute_attention(self._name, self._original_processor, layer, hidden_states)
