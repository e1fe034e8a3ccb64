"""The loss of one pair at one sample of noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models.editors import Editor
from ..schemas.settings import TrainingSettings
from .encodings import EncodedPair
from .ffip import Ffip
from .hbaf import compute_hbaf_loss, compute_person_weight, create_token_mask


class Losses(NamedTuple):
    """float32 scalars on the device. Only `total` has a gradient."""

    total: Tensor
    hbaf: Tensor
    ffip: Tensor | None


def sample_noise(clean: Tensor, *seed: int) -> tuple[Tensor, float]:
    """Return float32 host noise with the shape of `clean`, and a timestep quantile. Both depend only on `seed`."""
    rng = np.random.default_rng(seed)
    return torch.from_numpy(rng.standard_normal(tuple(clean.shape), np.float32)), rng.uniform(1e-3, 1)


def compute_losses(
    editor: Editor,
    pair: EncodedPair,
    boxes: Sequence[Sequence[float]],
    noise: Tensor,
    timestep_quantile: float,
    settings: TrainingSettings,
    ffip: Ffip | None,
) -> Losses:
    """`noise` is float32 (channels, rows, columns). Only FFIP's face detection reads a value from the device."""
    timestep = editor.compute_timestep(timestep_quantile, noise[0].numel())
    sigma = timestep.item()
    mask = create_token_mask(boxes, pair.size, *noise.shape[1:])
    clean, noise, mask = (tensor.to(editor.device, non_blocking=True).float() for tensor in (pair.target, noise, mask))
    noisy = (1 - sigma) * clean + sigma * noise
    with torch.autocast(editor.device.type, torch.bfloat16, enabled=editor.dtype == torch.bfloat16):
        flow = editor.predict_flow(noisy, pair.conditions, pair.text, timestep)
    flow_loss = compute_hbaf_loss(flow, noise - clean, mask, compute_person_weight(1000 * sigma, settings))
    face_loss = ffip.compute_loss(noisy - sigma * flow, editor.decode_latents, pair.faces) if ffip else None
    if face_loss is None:
        return Losses(flow_loss, flow_loss.detach(), None)
    return Losses(flow_loss + settings.face_weight * face_loss, flow_loss.detach(), face_loss.detach())
