"""Selection of each node's offset in a `PatchGrid`. All costs are in grey levels.

As in Besse et al.'s PatchMatch belief propagation, nodes share their candidates, and all offsets are chosen together so
that neighbours agree.
"""

from itertools import product

import cv2
import numpy as np
import scipy

from ..schemas.vision import Floats
from .belief_propagation import Indices, Links, select_labels
from .patch_grid import CELL_SIDE, PATCH_STEPS, PatchGrid, get_overlaps, sample_patches

ROUNDS = ((48, 0.05), (24, 0.3))
"""The number of candidates for each node, and the weight of a hidden pixel in the exhaustive search."""
MAX_SEARCH_COUNT = 120
"""The number of nodes that are searched exhaustively in a round."""
CONTEXT_STEPS = np.arange(-12, 13, 4)
"""The samples of the exhaustive search, which needs more context than a patch because it considers no neighbour."""
HORIZON_STEPS = 1.5 * CELL_SIDE * np.r_[-11:0, 1:12]
HORIZON_DISTANCE = 4
"""Offsets along the horizon are proposed to every node, as if by a node this many cells away."""
KNOWN_WEIGHT, DISTANCE_WEIGHT = 4, 0.5
MEAN_WEIGHTS = np.array([0.25, 0.25, 0.25, 0.7], np.float32)
"""Of a difference from the interpolated colour and contrast. Seams alone would favour the smoothest source."""
SALIENCE_WEIGHT = 0.4
"""It keeps distinctive objects, such as a pole or a ball, from being duplicated."""
ROW_COST, COLUMN_COST = 70, 15
"""Of a source that is one image length away, across and along the horizon."""
CLEARANCE_COST = 8
"""Of a source at the border of the valid region, whose offset would be invalid for half of the node's neighbours."""
JUMP_COSTS = np.interp(np.arange(33), (0, 1, 2, 4, 12, 32), (0, 3, 3, 11, 11, 3)).astype(np.float32)
"""By the L1 distance between the offsets of two neighbours. A short jump repeats a small source."""


def find_offsets(grid: PatchGrid) -> Indices:
    """Return (nodes, 2) offsets. `grid` must have a node and a source."""
    rng = np.random.default_rng(0)
    nodes = np.arange(len(grid.cells))
    nearest_sources = scipy.ndimage.distance_transform_edt(~grid.is_source, return_distances=False, return_indices=True)
    offsets: Indices = np.asarray(nearest_sources)[:, *grid.centres.T].T - grid.centres
    estimate = features = cv2.blur(grid.features, (3, 3))
    solved_nodes = nodes[:0]
    for candidate_count, hidden_weight in ROUNDS:
        searched_nodes = rng.permutation(nodes)[:MAX_SEARCH_COUNT]
        found = _search_exhaustively(grid, searched_nodes, features, estimate, hidden_weight)
        proposals = np.vstack([found, offsets[solved_nodes]])
        candidates = _rank_proposals(grid, np.r_[searched_nodes, solved_nodes], proposals)[:, :candidate_count]
        offsets = _select_offsets(grid, candidates, offsets)
        estimate, solved_nodes = _copy_cells(grid, features, offsets), nodes
    return offsets


def refine_offsets(grid: PatchGrid, coarse_grid: PatchGrid, coarse_offsets: Indices) -> Indices:
    """Return offsets for `grid`, which has twice the resolution, from those of the four nearest coarse nodes."""
    parents = coarse_grid.find_nodes(grid.cells // 2)
    nearest = coarse_grid.find_nodes((grid.cells[:, None] + np.array(list(product((-1, 1), repeat=2)))) // 2)
    inherited = 2 * coarse_offsets[parents]
    jittered = inherited[:, None] + np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
    candidates = np.hstack([2 * coarse_offsets[np.where(nearest < 0, parents[:, None], nearest)], jittered])
    return _select_offsets(grid, candidates, inherited)


def _search_exhaustively(
    grid: PatchGrid, nodes: Indices, features: Floats, estimate: Floats, hidden_weight: float
) -> Indices:
    """Return the offset at which `features` best match `estimate` around each of `nodes`."""
    sources = 2 * np.argwhere(grid.is_source[::2, ::2])
    if not len(sources):
        sources = np.argwhere(grid.is_source)
    centres = grid.centres[nodes]
    patches = sample_patches(features, sources, CONTEXT_STEPS) - 64  # centred, for the precision of float32
    targets = sample_patches(estimate, centres, CONTEXT_STEPS) - 64
    weights = sample_patches(grid.known, centres, CONTEXT_STEPS) + hidden_weight
    weights /= weights.sum((1, 2), keepdims=True)
    energies: Floats = np.einsum("ijkl,ijkl->ijk", patches, patches)
    errors: Floats = weights.reshape(len(nodes), -1) @ energies.reshape(len(sources), -1).T
    errors -= (2 * weights * targets).reshape(len(nodes), -1) @ patches.reshape(len(sources), -1).T
    errors += (weights * targets**2).sum((1, 2, 3))[:, None]

    costs: Floats = np.sqrt(np.abs(errors))
    clearance: Floats = cv2.distanceTransform(grid.is_source.astype(np.uint8), cv2.DIST_L2, 3)[*sources.T]
    costs += CLEARANCE_COST * (1 - clearance / (2 * CELL_SIDE)).clip(0)
    for source_values, centre_values in zip(_to_cost_space(grid, sources), _to_cost_space(grid, centres), strict=True):
        costs += np.abs(source_values - centre_values[:, None])
    return sources[costs.argmin(1)] - centres


def _rank_proposals(grid: PatchGrid, proposers: Indices, proposals: Indices) -> Indices:
    """Return (nodes, count, 2) distinct offsets, valid ones first, ordered by the distance to a node in `proposers`."""
    horizon_offsets = np.rint(np.outer(HORIZON_STEPS, (grid.slope, 1))).astype(int)
    pool, pool_indices = np.unique(np.vstack([proposals, horizon_offsets]), axis=0, return_inverse=True)
    horizon_distances = np.full((len(horizon_offsets), len(grid.cells)), HORIZON_DISTANCE)
    distances = np.full((len(pool), len(grid.cells)), np.inf)
    np.minimum.at(
        distances,
        pool_indices,
        np.vstack([scipy.spatial.distance.cdist(grid.cells[proposers], grid.cells), horizon_distances]),
    )
    return pool[np.argsort(np.where(grid.is_valid(pool), distances.T, np.inf), kind="stable")]


def _select_offsets(grid: PatchGrid, candidates: Indices, defaults: Indices) -> Indices:
    """Return the cheapest combination of (nodes, count, 2) `candidates`. `defaults` replace the invalid ones."""
    candidates = np.where(grid.is_valid(candidates)[..., None], candidates, defaults[:, None])
    sources = grid.centres[:, None] + candidates
    patches = sample_patches(grid.features, sources)
    mean_errors: Floats = grid.means[sources[..., 0], sources[..., 1]] - grid.means[*grid.centres.T][:, None]
    costs: Floats = np.linalg.norm(MEAN_WEIGHTS * mean_errors, axis=2)
    costs += SALIENCE_WEIGHT * grid.salience[sources[..., 0], sources[..., 1]]
    costs += DISTANCE_WEIGHT * np.abs(_to_cost_space(grid, candidates)).sum(0)

    weights = sample_patches(grid.known, grid.centres) / len(PATCH_STEPS) ** 2
    boundary = np.flatnonzero(weights.any((1, 2, 3)))
    squares: Floats = np.square(patches[boundary] - sample_patches(grid.features, grid.centres[boundary, None]))
    errors = np.matvec(_flatten_patches(squares), _flatten_patches(weights[boundary].repeat(patches.shape[-1], 3)))
    costs[boundary] += KNOWN_WEIGHT * np.sqrt(errors)

    chains = [_compute_links(grid, candidates, patches, axis) for axis in (1, 0)]
    return candidates[np.arange(len(candidates)), select_labels(costs, chains)]


def _compute_links(grid: PatchGrid, candidates: Indices, patches: Floats, axis: int) -> list[Links]:
    """Return the cost of the seams between consecutive rows (`axis` 0) or columns of nodes."""
    rows, columns = np.moveaxis(candidates, 2, 0).astype(np.int16, order="C")

    def compute_link(first: Indices, second: Indices) -> Links:
        first_overlaps, second_overlaps = map(_flatten_patches, get_overlaps(patches, first, second, axis))
        squares: Floats = -2 * (first_overlaps @ second_overlaps.mT)
        squares += np.vecdot(first_overlaps, first_overlaps)[..., None]
        squares += np.vecdot(second_overlaps, second_overlaps)[:, None]
        costs: Floats = np.sqrt(np.abs(squares) / (len(PATCH_STEPS) ** 2 / 2))
        jumps = sum(np.abs(values[first, :, None] - values[second, None]) for values in (rows, columns))
        return Links(first, second, costs + JUMP_COSTS.take(jumps, mode="clip"))

    # One row at a time, because the arrays then fit in the CPU's cache.
    neighbours = grid.list_neighbours(axis)
    splits = np.flatnonzero(np.diff(grid.cells[neighbours[0], axis])) + 1
    return list(map(compute_link, *(np.split(nodes, splits) for nodes in neighbours), strict=True))


def _copy_cells(grid: PatchGrid, features: Floats, offsets: Indices) -> Floats:
    """Return `features` with the hidden pixels of each node's cell copied from its offset."""
    steps = np.arange(CELL_SIDE) - CELL_SIDE // 2
    pixels = grid.centres[:, None] + np.array(list(product(steps, steps)))
    copied = features.copy()
    copied[*pixels.T] += (1 - grid.known[*pixels.T]) * (features[*(pixels + offsets[:, None]).T] - features[*pixels.T])
    return copied


def _flatten_patches(patches: Floats) -> Floats:
    *leading, row_count, column_count, channel_count = patches.shape
    return patches.reshape(*leading, row_count * column_count * channel_count)


def _to_cost_space(grid: PatchGrid, points: Indices) -> Floats:
    """Return (2, ...) float32 coordinates across and along the horizon, whose L1 distance is a cost."""
    y, x = np.moveaxis(points, -1, 0) / max(grid.shape)
    return np.array([ROW_COST * (y - grid.slope * x), COLUMN_COST * x], np.float32)
