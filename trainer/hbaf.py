"""Human-Background Adaptive Fusion: person tokens have a higher loss weight at the timesteps that determine layout."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..schemas.settings import TrainingSettings
from ..schemas.vision import Size


def compute_person_weight(timestep: float, settings: TrainingSettings) -> float:
    """Return the paper's lambda(t) for a `timestep` in [0, 1000]."""
    if not settings.hbaf:
        return 1
    if settings.fixed_lambda:
        return settings.lambda_max
    return float(np.interp(timestep, (settings.t_end, settings.t_start), (1, settings.lambda_max)))


def create_token_mask(boxes: Sequence[Sequence[float]], size: Size, row_count: int, column_count: int) -> Tensor:
    """Return a float32 grid that is 1 where a token's centre is in a box. `boxes` and `size` are in pixels."""
    x = (torch.arange(column_count) + 0.5) * size[0] / column_count
    y = (torch.arange(row_count)[:, None] + 0.5) * size[1] / row_count
    mask = torch.zeros(row_count, column_count, dtype=torch.bool)
    for left, top, right, bottom in boxes:
        mask |= (left <= x) & (x < right) & (top <= y) & (y < bottom)
    return mask.float()


def compute_hbaf_loss(predicted: Tensor, expected: Tensor, mask: Tensor, weight: float) -> Tensor:
    """Return the MSE of two float32 flows (channels, rows, columns), times `weight` where `mask` is 1."""
    token_weights = 1 + (weight - 1) * mask.to(predicted.device)
    return (token_weights * (predicted - expected) ** 2).mean()
