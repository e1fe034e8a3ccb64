"""Similarity search over unit vectors. FAISS divides a large search into buckets."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np
import scipy

from ..schemas.vision import Floats
from .blas_threads import use_one_blas_thread

MAX_BATCH_COMPARISONS = 2**22
"""Comparisons per matrix product, which bounds the size of its result."""
MAX_LINKS_PER_VECTOR = 4


def find_similar_pairs(vectors: Floats, known_count: int, threshold: float, buckets_per_vector: int) -> Floats:
    """Return index pairs, (m, 2) int, with the connected components of all pairs whose cosine exceeds `threshold`.

    `vectors` is (n, d) float32 with rows of unit length. Two of the first `known_count` rows are never paired.
    The search is exact for up to 4 * buckets_per_vector * sqrt(n) new rows. Beyond that, each row is assigned to
    `buckets_per_vector` buckets and compared only within them, so time grows as n^1.5.
    """
    links = [np.empty((0, 2), int)]
    if known_count == len(vectors):
        return links[0]
    indices = np.arange(len(vectors))
    if len(vectors) - known_count <= 4 * buckets_per_vector * np.sqrt(len(vectors)):
        buckets = [(indices, indices)]
    else:
        buckets = _assign_buckets(vectors, buckets_per_vector)
    with use_one_blas_thread():
        for members, candidates in buckets:
            links.extend(_search_links(vectors, members[members >= known_count], candidates, threshold))
    return np.concatenate(links)


def make_graph(links: Floats, node_count: int) -> scipy.sparse.coo_array:
    """Return the (node_count, node_count) bool adjacency matrix of `links`, (m, 2) int."""
    return scipy.sparse.coo_array(
        (np.ones(len(links), bool), tuple(links.T.astype(np.int32))), shape=(node_count, node_count)
    )


@contextmanager
def _force_blas() -> Generator[None]:
    """Make FAISS use matrix products for batches of any size. Its default kernel is 3 times slower on small ones."""
    import faiss

    previous_threshold = faiss.cvar.distance_compute_blas_threshold
    faiss.cvar.distance_compute_blas_threshold = 0
    try:
        yield
    finally:
        faiss.cvar.distance_compute_blas_threshold = previous_threshold


def _assign_buckets(vectors: Floats, buckets_per_vector: int) -> Iterator[tuple[Floats, Floats]]:
    """Yield the row indices of each bucket, and a sample of at most 4 * sqrt(n) of them to compare with.

    An IVF index stores a vector in one bucket only, and needs far more comparisons for the same recall.
    """
    import faiss

    rng = np.random.default_rng(0)
    mean_bucket_size = round(len(vectors) ** 0.5)
    mean = vectors.mean(0)
    centroids = vectors[rng.choice(len(vectors), buckets_per_vector * mean_bucket_size, replace=False)] - mean
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True) + 1e-6
    batches = np.array_split(vectors, len(vectors) * len(centroids) // MAX_BATCH_COMPARISONS + 1)
    with _force_blas():
        assignments = np.concatenate(
            [faiss.knn(batch - mean, centroids, buckets_per_vector, faiss.METRIC_INNER_PRODUCT)[1] for batch in batches]
        )
    order = np.argsort(assignments, axis=None, kind="stable")
    boundaries = np.flatnonzero(np.diff(assignments.ravel()[order])) + 1
    for members in np.split(order // buckets_per_vector, boundaries):
        yield members, rng.permutation(members)[: 4 * mean_bucket_size]


def _search_links(vectors: Floats, queries: Floats, candidates: Floats, threshold: float) -> Iterator[Floats]:
    """Yield batches of (query, candidate) row indices, (m, 2) int, whose cosine exceeds `threshold`."""
    if not len(queries):
        return
    candidate_vectors = vectors[candidates]
    batch_count = min(len(queries) * len(candidates) // MAX_BATCH_COMPARISONS + 1, len(queries))
    for batch in np.array_split(queries, batch_count):
        rows, matches = np.divmod(np.flatnonzero(vectors[batch] @ candidate_vectors.T > threshold), len(candidates))
        max_count = MAX_LINKS_PER_VECTOR * (len(batch) + len(candidates))
        yield _prune_links(batch[rows], candidates[matches], max_count, len(vectors))


def _prune_links(starts: Floats, ends: Floats, max_count: int, node_count: int) -> Floats:
    """Return a subset, (m, 2) int, of the links from `starts` to `ends` that has the same connected components.

    Each round keeps the first link of every node and drops the links inside the resulting components, until at most
    `max_count` others remain.
    """
    kept = np.empty((0, 2), int)
    between_components = starts != ends
    while True:
        starts = starts[between_components]
        ends = ends[between_components]
        if len(starts) <= max_count:
            return np.concatenate([kept, np.column_stack([starts, ends])])
        first = np.concatenate([_find_first_occurrences(nodes, node_count) for nodes in (starts, ends)])
        kept = np.concatenate([kept, np.column_stack([starts[first], ends[first]])])
        _, labels = scipy.sparse.csgraph.connected_components(make_graph(kept, node_count), directed=False)
        between_components = labels[starts] != labels[ends]


def _find_first_occurrences(nodes: Floats, node_count: int) -> Floats:
    """Return the index of the first occurrence of each value in `nodes`, (m,) int. np.unique would sort them."""
    first = np.full(node_count, len(nodes))
    np.minimum.at(first, nodes, np.arange(len(nodes)))
    return first[first < len(nodes)]
