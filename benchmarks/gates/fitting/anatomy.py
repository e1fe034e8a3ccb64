"""Fits the `anatomy` probe, and calibrates it by cross-validation."""

from typing import NamedTuple

import numpy as np
import torch
from body_faults import FAULTS_BY_DEFECT
from fitting.networks import Network, average_networks, fit_network
from fitting.people import Sample
from numpy.random import Generator
from torch.nn.functional import cross_entropy, pad

from inshuman.models.probes import apply_layers
from inshuman.schemas.vision import Floats, Mask
from inshuman.tasks.gates.anatomy import (
    DEFECT_PATCH_COUNT,
    DEFECTS,
    MEDIAN_LOGIT,
    describe_anatomy,
    discount_source,
    pool_defect_logits,
)

FOLD_COUNT = 3
NETWORK_COUNT = 2
STEP_COUNT = 2000
PEOPLE_PER_STEP = 16
PATCHES_PER_PERSON = 40
FALSE_REJECTION_RATE = 0.01
DEFECT_BY_FAULT = {fault.__name__: defect for defect, faults in FAULTS_BY_DEFECT.items() for fault in faults}


class Bag(NamedTuple):
    """One person's patches."""

    descriptions: Floats
    label: int
    """0 if intact, or 1 plus the index in DEFECTS."""
    labelled_indices: Floats
    """The patches that `label` applies to."""


def fit_anatomy(samples: list[Sample], rng: Generator) -> list[Floats]:
    """Scale and shift each logit so that held-out people have MEDIAN_LOGIT, and 1% of real ones a logit above 0."""
    groups = sorted({sample.group for sample in samples})
    folds = np.array([groups.index(sample.group) % FOLD_COUNT for sample in samples])
    bags = list(map(_make_bag, samples))
    logits = np.zeros((len(samples), len(DEFECTS)))
    for fold in range(FOLD_COUNT):
        layers = _fit_ensemble([bags[index] for index in np.flatnonzero(folds != fold)], rng)
        for index in np.flatnonzero(folds == fold):
            logits[index] = pool_defect_logits(apply_layers(layers, bags[index].descriptions))
    is_intact = np.array([sample.is_natural for sample in samples])
    medians, tails = np.quantile(logits[is_intact], (0.5, 0.97), 0)
    scores = _discount_other_poses(samples, (logits - medians) / (tails - medians) + MEDIAN_LOGIT, is_intact, rng)
    excesses = scores.max(1) - MEDIAN_LOGIT
    variants = np.array([sample.variant for sample in samples])
    # A pasted person whose mask has a gap does look deformed, so only unedited photos set the threshold.
    threshold = np.quantile(excesses[variants == "original"], 1 - FALSE_REJECTION_RATE)
    for variant in dict.fromkeys(variants):
        print(f"{variant}: {np.mean(excesses[variants == variant] > threshold):.1%} rejected in cross-validation")
    scales = -MEDIAN_LOGIT / threshold / (tails - medians)
    layers = _fit_ensemble(bags, rng)
    layers[-1] *= scales
    layers[-1][-1] += MEDIAN_LOGIT - medians * scales
    return layers


def _discount_other_poses(samples: list[Sample], logits: Floats, is_intact: Mask, rng: Generator) -> Floats:
    """Take another pose from the same track as each sample's source. A photo has none, and gets no discount."""
    tracks = np.array([sample.track or "" for sample in samples])
    figure_ids = np.array([sample.figure_id for sample in samples])
    discounted = logits.copy()
    for index in np.flatnonzero(tracks):
        sources = np.flatnonzero(is_intact & (tracks == tracks[index]) & (figure_ids != figure_ids[index]))
        if len(sources):
            discounted[index] = discount_source(logits[rng.choice(sources)], logits[index])
    return discounted


def _make_bag(sample: Sample) -> Bag:
    descriptions = describe_anatomy(sample.patches).astype(np.float16)
    if sample.parts is not None:
        return Bag(descriptions, 0, np.arange(len(descriptions)))
    label = 1 + DEFECTS.index(DEFECT_BY_FAULT[sample.variant])
    return Bag(descriptions, label, np.flatnonzero(sample.deformed[sample.patches.near_person]))


def _fit_ensemble(bags: list[Bag], rng: Generator) -> list[Floats]:
    """Return layers whose outputs are the log odds of each defect against an intact patch.

    The loss is on each patch, and on a person's worst patches, which are what the gate measures.
    """
    bags = [bag for bag in bags if len(bag.labelled_indices)]

    def draw_patches(bag: Bag, count: int) -> Floats:
        return bag.descriptions[rng.choice(bag.labelled_indices, count)].astype(np.float32)

    def compute_loss(network: Network) -> torch.Tensor:
        batch = [bags[index] for index in rng.integers(len(bags), size=PEOPLE_PER_STEP)]
        labels = torch.tensor([bag.label for bag in batch])
        inputs = torch.from_numpy(np.array([draw_patches(bag, PATCHES_PER_PERSON) for bag in batch]))
        logits = pad(network(inputs), (1, 0))
        patch_loss = cross_entropy(logits.flatten(0, 1), labels.repeat_interleave(PATCHES_PER_PERSON))
        return patch_loss + cross_entropy(logits.topk(DEFECT_PATCH_COUNT, 1).values.mean(1), labels)

    features = np.vstack([draw_patches(bag, 4) for bag in bags])
    options = {"step_count": STEP_COUNT, "weight_decay": 1, "dropout": 0.3}
    return average_networks(
        [fit_network(features, 128, len(DEFECTS), compute_loss, seed=seed, **options) for seed in range(NETWORK_COUNT)]
    )
