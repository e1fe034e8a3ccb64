"""Assigns each new photo to the train or test split, together with every photo that is linked to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import scipy

from ...schemas.person_ids import normalize_person_id
from ...schemas.reasons import SkipCode
from ...schemas.records import Photo, Provenance, Role
from ...schemas.results import SkippedInput
from ...schemas.settings import Settings
from ...schemas.vision import Floats
from ...vision.perceptual_hashes import SAME_VIEW_COSINE, compute_view_matrix
from ...vision.similarity_search import find_similar_pairs, make_graph
from ..ingest.candidates import Candidate
from .outfits import find_outfit_links
from .sides import select_sides

type Faces = Mapping[str, Floats]
"""The (faces, features) float32 embeddings of each people photo, by photo id."""
MAX_MINIMAL_ROUNDS = 3
"""Rounds that drop only the photos at which the splits meet. Later rounds drop all new photos connected to them."""


def assign_splits(
    people: list[Candidate],
    scenes: list[Candidate],
    stored: list[Photo],
    settings: Settings,
    faces: Faces | None = None,
    ties: Sequence[tuple[str, str]] = (),
    outfits: Mapping[str, Floats] | None = None,
) -> tuple[list[Photo], list[Photo], list[SkippedInput]]:
    """Return `people` and `scenes` as photos, and the inputs that would link the splits. `stored` photos never move."""
    candidates: dict[tuple[Role, str], Candidate] = {("person", person.metadata.id): person for person in people}
    candidates |= {("scene", scene.metadata.id): scene for scene in scenes}
    assigned = {(photo.role, photo.id): photo for photo in stored}
    assigned |= {key: merge_metadata(assigned[key], candidates[key]) for key in candidates.keys() & assigned.keys()}
    stored = list(assigned.values())
    stored_count = len(stored)
    new_keys = sorted(candidates.keys() - assigned.keys())
    new_photos = [_make_unassigned_photo(key[0], candidates[key], faces is not None) for key in new_keys]

    links = group_links = np.empty((0, 2), int)
    for round_index in count():
        photos = [*stored, *new_photos]
        group_links = _find_links(photos, stored_count, settings, faces or {}, ties) if new_photos else links[:0]
        # An outfit decides the split but not the group, which `forget` and `exclude` take for one person.
        links = np.concatenate([group_links, _link_outfits(photos, stored_count, outfits or {})])
        bridges = _find_bridges(stored, len(new_photos), links, is_minimal=round_index < MAX_MINIMAL_ROUNDS)
        if not bridges:
            break
        new_photos = [photo for index, photo in enumerate(new_photos, stored_count) if index not in bridges]

    photos = [*stored, *new_photos]
    labels = scipy.sparse.csgraph.connected_components(make_graph(links, len(photos)), directed=False)[1].tolist()
    splits = select_sides(photos, stored_count, labels, candidates.keys(), settings)
    groups = _name_groups(photos, stored_count, group_links)
    for index, photo in enumerate(new_photos, stored_count):
        assigned[photo.role, photo.id] = replace(photo, side=splits[index], group=groups[index])
    admitted = [assigned[key] for key in candidates if key in assigned]
    skipped = [
        candidate.skip(SkipCode.SPLIT, "would link the train and test splits")
        for key, candidate in candidates.items()
        if key not in assigned
    ]
    person_photos = [photo for photo in admitted if photo.role == "person"]
    scene_photos = [photo for photo in admitted if photo.role == "scene"]
    return person_photos, scene_photos, skipped


def _find_links(
    photos: list[Photo], stored_count: int, settings: Settings, faces: Faces, ties: Sequence[tuple[str, str]]
) -> Floats:
    """Return index pairs, (m, 2) int, of photos with the same view, face, person_id or clip_id, or in `ties`.

    A people photo also shows a scene, so views link across roles.
    """

    def find_vector_links(vectors: list[Floats], threshold: float, buckets_per_vector: int) -> Floats:
        photo_indices = np.repeat(np.arange(len(photos)), list(map(len, vectors)))
        if not len(photo_indices):
            return np.empty((0, 2), int)
        stacked = np.concatenate([rows for rows in vectors if len(rows)])
        stored_row_count = int((photo_indices < stored_count).sum())
        return photo_indices[find_similar_pairs(stacked, stored_row_count, threshold, buckets_per_vector)]

    first_indices: dict[tuple[str, str], int] = {}
    id_links = []
    for index, photo in enumerate(photos):
        for field, value in (("person_id", photo.person_id), ("clip_id", photo.clip_id)):
            if value:
                first_index = first_indices.setdefault((field, normalize_person_id(value)), index)
                if index >= stored_count:
                    id_links.append((index, first_index))
    indices = {(photo.role, photo.id): index for index, photo in enumerate(photos)}
    for person_id, scene_id in ties:
        tie = indices.get(("person", person_id), -1), indices.get(("scene", scene_id), -1)
        if min(tie) >= 0 and max(tie) >= stored_count:
            id_links.append(tie)
    return np.concatenate(
        [
            find_vector_links(list(compute_view_matrix([photo.thumbnail for photo in photos])), SAME_VIEW_COSINE, 12),
            find_vector_links([faces.get(photo.id, np.empty(0)) for photo in photos], settings.same_face, 32),
            np.array(id_links, int).reshape(-1, 2),
        ]
    )


def _link_outfits(photos: list[Photo], stored_count: int, outfits: Mapping[str, Floats]) -> Floats:
    indices = np.array([index for index, photo in enumerate(photos) if photo.role == "person" and photo.id in outfits])
    if not len(indices):
        return np.empty((0, 2), int)
    vectors = np.array([outfits[photos[index].id] for index in indices])
    return indices[find_outfit_links(vectors, int((indices < stored_count).sum()))]


def _find_nearest_sources(sources: list[int], links: Floats, node_count: int) -> Floats:
    """Return the source with the shortest path to each node, (node_count,) int, negative if none is connected."""
    if not sources:
        return np.full(node_count, -1)
    options = {"directed": False, "unweighted": True, "min_only": True, "return_predecessors": True}
    return scipy.sparse.csgraph.dijkstra(make_graph(links, node_count).tocsr(), indices=sources, **options)[2]


def _find_bridges(stored: list[Photo], new_count: int, links: Floats, is_minimal: bool) -> set[int]:
    """Return the indices of the new photos at which the splits meet and, unless `is_minimal`, all connected to them."""
    node_count = len(stored) + new_count
    is_test = np.array([photo.side == "test" for photo in stored] + [False])  # index -1: no stored photo is connected
    nearest_stored = _find_nearest_sources(list(range(len(stored))), links, node_count).clip(-1)
    endpoint_is_test = is_test[nearest_stored][links]
    boundary = links[endpoint_is_test[:, 0] != endpoint_is_test[:, 1]].max(1).tolist()
    if is_minimal:
        return set(boundary)
    connected = np.flatnonzero(_find_nearest_sources(boundary, links, node_count) >= 0)
    return set(connected[connected >= len(stored)].tolist())


def _name_groups(photos: list[Photo], stored_count: int, links: Floats) -> list[str]:
    """Return the group of the nearest photo that is stored or has a person_id, or else of the component's first.

    Of two spellings of a person_id the first is used, so that an exclusion of its group covers both.
    """
    endpoint_is_person = np.array([photo.role == "person" for photo in photos], bool)[links]
    links = links[endpoint_is_person[:, 0] == endpoint_is_person[:, 1]]
    labels = scipy.sparse.csgraph.connected_components(make_graph(links, len(photos)), directed=False)[1]
    first_in_component = np.unique(labels, return_index=True)[1][labels]
    named = [index for index, photo in enumerate(photos) if index < stored_count or photo.person_id]
    nearest_named = _find_nearest_sources(named, links, len(photos))
    groups = (photos[index].group for index in np.where(nearest_named < 0, first_in_component, nearest_named))
    spellings = {normalize_person_id(photo.group): photo.group for photo in reversed(photos)}
    return [spellings[normalize_person_id(group)] for group in groups]


def _make_unassigned_photo(role: Role, candidate: Candidate, faces_compared: bool) -> Photo:
    """`side` and `group` are provisional."""
    person_id = candidate.input.person_id if role == "person" else None
    return Photo(
        id=candidate.metadata.id,
        size=candidate.metadata.size,
        thumbnail=candidate.metadata.thumbnail,
        role=role,
        provenance=candidate.provenance,
        person_id=person_id,
        clip_id=candidate.clip_id,
        has_consent=candidate.input.has_consent,
        group=person_id or candidate.metadata.id[:12],
        side="train",
        faces_compared=faces_compared and role == "person",
        tags=list(candidate.input.tags),
        captions=_get_listed_captions(role, candidate),
    )


def merge_metadata(photo: Photo, candidate: Candidate) -> Photo:
    """A later list may correct any column. An empty cell keeps the stored value."""
    stored = photo.provenance
    item = candidate.input
    listed = item.provenance
    has_text = listed.licence or listed.credit or item.person_id or item.tags or item.caption or item.scene_caption
    if not has_text and item.has_consent is None:
        return photo
    provenance = Provenance(
        origin=stored.origin, licence=listed.licence or stored.licence, credit=listed.credit or stored.credit
    )
    person_id = (candidate.input.person_id or photo.person_id) if photo.role == "person" else None
    has_consent = photo.has_consent if candidate.input.has_consent is None else candidate.input.has_consent
    return replace(
        photo,
        provenance=provenance,
        person_id=person_id,
        has_consent=has_consent,
        tags=list(candidate.input.tags) or photo.tags,
        captions=photo.captions | _get_listed_captions(photo.role, candidate),
    )


def _get_listed_captions(role: Role, candidate: Candidate) -> dict[Role, str]:
    captions: list[tuple[Role, str | None]] = [
        ("scene", candidate.input.scene_caption),
        (role, candidate.input.caption),
    ]
    return {placeholder: text for placeholder, text in captions if text}
