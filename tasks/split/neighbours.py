"""Selects the stored photos that can affect the split of new ones, so that its cost follows their number."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import batched

import numpy as np

from ...schemas.person_ids import normalize_person_id
from ...schemas.records import Photo, Role
from ...vision.blas_threads import use_one_blas_thread
from ...vision.perceptual_hashes import SAME_VIEW_COSINE, compute_view_matrix, compute_views
from ..ingest.candidates import Candidate
from .vector_packs import COSINE_MARGIN, MAX_QUERIES

BATCH_SIZE = 512
REPRESENTATIVE_COUNT = 3
"""`select_sides` asks only whether a side has none, one or several of the groups with a role and a tag."""


def select_neighbours(
    stored: Sequence[Photo],
    new_candidates: Sequence[Candidate],
    input_keys: Collection[tuple[Role, str]],
    linked_ids: Collection[str],
) -> list[Photo]:
    """Return, in order, the `stored` photos that may be linked to `new_candidates`, and a few of every other kind.

    `linked_ids` are those that are linked by something other than a view, a person_id or a clip.
    """
    if len(new_candidates) > MAX_QUERIES:
        return list(stored)
    names = {
        normalize_person_id(name)
        for candidate in new_candidates
        for name in filter(None, (candidate.input.person_id, candidate.clip_id))
    }
    counts: Counter[tuple] = Counter()
    selected = []
    with use_one_blas_thread():
        view_matches = list(_match_views(stored, new_candidates))
    for photo, has_same_view in zip(stored, view_matches, strict=True):
        has_same_name = names and (photo.clip_id in names or normalize_person_id(photo.person_id or "") in names)
        if has_same_view or has_same_name or photo.id in linked_ids:
            selected.append(photo)
            continue
        kind = photo.role, photo.side, (photo.role, photo.id) in input_keys, *photo.tags
        if counts[kind] < REPRESENTATIVE_COUNT:
            counts[kind] += 1
            selected.append(photo)
    return selected


def _match_views(stored: Sequence[Photo], candidates: Sequence[Candidate]) -> Iterator[bool]:
    """Yield for each of `stored` whether it may show the view of one of `candidates`, mirrored or not."""
    queries = compute_view_matrix([candidate.metadata.thumbnail for candidate in candidates])
    queries = queries.reshape(-1, queries.shape[-1])
    for batch in batched(stored, BATCH_SIZE, strict=False):
        views = compute_views([photo.thumbnail for photo in batch])
        yield from (np.max(views @ queries.T, 1) > SAME_VIEW_COSINE - COSINE_MARGIN).tolist()
