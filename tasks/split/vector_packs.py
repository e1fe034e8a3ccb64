"""Finds the photos whose cached vectors resemble those of new photos, without opening a file for each."""

import io
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ...schemas.hashing import compute_stable_hash
from ...schemas.vision import Floats
from ...storage import cache
from ...vision.blas_threads import use_one_blas_thread
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..execution.executor import raise_if_invalid

PACK_SIZE = 1024
MAX_QUERIES = 1000
"""With more new photos, all stored ones are returned: the approximate search of the split is then faster."""
COSINE_MARGIN = 1e-3

Vectors = dict[str, Floats]
"""(vectors, features) float32 by photo id. A photo may have no vector."""


class VectorPacks:
    """The results of `analysis`, which are one unit vector or a list of them, in files of many photos each."""

    def __init__(self, stage: str, analysis: PhotoAnalysis, context: StageContext) -> None:
        self._stage = stage
        self._analysis = analysis
        self._context = context
        versions = [context.photos.models.versions[role] for role in analysis.roles]
        self._prefix = compute_stable_hash(cache.REVISION, analysis.recipe, versions)[:12]
        self._directory = context.store.cache_directory / "vectors"  # `forget` empties it

    def list_missing_ids(self, photo_ids: Collection[str]) -> list[str]:
        packed_ids = {photo_id for (ids,) in self._iterate_packs("ids") for photo_id in ids.tolist()}
        return sorted(set(photo_ids) - packed_ids)

    def find_similar(self, new_ids: Sequence[str], stored_ids: Collection[str], cosine: float) -> Vectors:
        """Return the vectors of `new_ids`, and of each of `stored_ids` that is within `cosine` of one of them."""
        found = self._compute_vectors(new_ids)
        rows = [vectors for vectors in found.values() if len(vectors)]
        if not rows:
            return found
        queries = np.concatenate(rows) if len(rows) <= MAX_QUERIES else None
        missing_ids = set(stored_ids)
        with use_one_blas_thread():
            for ids, owners, vectors in self._iterate_packs("ids", "owners", "vectors"):
                for owner in np.unique(owners[_match_rows(vectors, queries, cosine)]):
                    if (photo_id := str(ids[owner])) in missing_ids:
                        found[photo_id] = vectors[owners == owner]
                missing_ids.difference_update(ids.tolist())
        return found | self._compute_vectors(sorted(missing_ids))

    def write_pack(self, vectors: Vectors) -> None:
        rows = [photo_vectors for photo_vectors in vectors.values() if len(photo_vectors)]
        owners = np.repeat(np.arange(len(vectors)), list(map(len, vectors.values())))
        buffer = io.BytesIO()
        np.savez(buffer, ids=list(vectors), owners=owners, vectors=np.concatenate(rows) if rows else np.empty((0, 0)))
        name = Path(self._directory.name, f"{self._prefix}-{uuid.uuid4().hex}.npz").as_posix()
        self._context.photos.cache.write_entries({name: buffer.getvalue()})

    def _compute_vectors(self, photo_ids: Sequence[str]) -> Vectors:
        computed: Vectors = {}
        self._context.executor.start_stage(self._stage, len(photo_ids))
        for batch in batched(photo_ids, PACK_SIZE, strict=False):  # lists of floats are large
            vectors = {}
            for photo_id, result in analyze_photos(self._stage, self._analysis, batch, self._context).items():
                values = raise_if_invalid(result)
                vectors[photo_id] = np.array(values, np.float32, ndmin=2) if values else np.empty((0, 0), np.float32)
            if not self._context.dry_run:
                self.write_pack(vectors)
            computed |= vectors
        return computed

    def _iterate_packs(self, *names: str) -> Iterator[list[Floats]]:
        for path in self._directory.glob(f"{self._prefix}-*.npz"):
            with suppress(FileNotFoundError, BadZipFile, EOFError, ValueError), np.load(path) as pack:
                yield [pack[name] for name in names]


def _match_rows(vectors: Floats, queries: Floats | None, cosine: float) -> Floats:
    """Return a mask of the rows that may be within `cosine` of a query. Without `queries`, that is all of them."""
    if queries is None or not len(vectors):
        return np.ones(len(vectors), bool)
    return (vectors @ queries.T).max(1) > cosine - COSINE_MARGIN
