"""Fits a probe with PyTorch, in the layout that `models.probes` applies."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from inshuman.schemas.vision import Floats

type Network = Callable[[torch.Tensor], torch.Tensor]


def fit_classifier(
    features: Floats,
    labels: Floats,
    hidden_width: int = 0,
    step_count: int = 1500,
    weight_decay: float = 0.1,
    dropout: float = 0.2,
) -> list[Floats]:
    """Fit (samples, classes) `labels`, whose row sums weight the samples. Return layers of (inputs + 1, outputs)."""
    inputs, targets = torch.from_numpy(features).float(), torch.from_numpy(labels).float()

    def compute_loss(network: Network) -> torch.Tensor:
        batch = torch.randint(len(inputs), (256,))
        return cross_entropy(network(inputs[batch]), targets[batch])

    return fit_network(features, hidden_width, labels.shape[1], compute_loss, step_count, weight_decay, dropout)


def fit_network(
    features: Floats,
    hidden_width: int,
    output_count: int,
    compute_loss: Callable[[Network], torch.Tensor],
    step_count: int,
    weight_decay: float,
    dropout: float,
    seed: int = 0,
) -> list[Floats]:
    """Minimise `compute_loss`, which draws a batch. Inputs are standardised by (samples, channels) `features`.

    In a (bags, samples, channels) batch, dropout zeroes the same channels throughout a bag.
    """
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    mean, deviation = torch.from_numpy(features.mean(0)).float(), torch.from_numpy(features.std(0) + 1e-6).float()
    widths = [features.shape[1], *[hidden_width] * bool(hidden_width), output_count]
    layers = [torch.nn.Linear(*shape) for shape in pairwise(widths)]
    network = torch.nn.Sequential(layers[0], *[torch.nn.ReLU(), layers[-1]] * bool(hidden_width))

    def run_network(inputs: torch.Tensor) -> torch.Tensor:
        weights = torch.ones(len(inputs), *[1] * (inputs.ndim - 2), len(mean))
        return network((inputs - mean) * (torch.dropout(weights, dropout, True) / deviation))

    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, step_count)
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_loss(run_network).backward()
        optimizer.step()
        schedule.step()
    matrices = [torch.vstack([layer.weight.T, layer.bias]).detach() for layer in layers]
    matrices[0][:-1] /= deviation[:, None]
    matrices[0][-1] -= mean @ matrices[0][:-1]
    return [matrix.numpy() for matrix in matrices]


def average_networks(networks: list[list[Floats]]) -> list[Floats]:
    """Return the two layers whose outputs are the mean of those of the two-layer `networks`."""
    first_layers, last_layers = zip(*networks, strict=True)
    last_layer = np.vstack([*(layer[:-1] for layer in last_layers), sum(layer[-1] for layer in last_layers)])
    return [np.hstack(first_layers), last_layer / len(networks)]


def fit_regression(features: Floats, values: Floats, weights: Floats, penalties: Floats) -> list[Floats]:
    """Fit weighted ridge regression, with one of `penalties` for each feature."""
    terms = np.column_stack([features, np.ones(len(features))])
    weighted = terms.T * weights
    return [np.linalg.solve(weighted @ terms + np.diag([*penalties, 0]), weighted @ values)[:, None]]
