"""Split assignment and scene matching, on synthetic photos."""

from collections import Counter, defaultdict
from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from inshuman.schemas.hashing import compute_stable_hash
from inshuman.schemas.records import ImageMetadata, Provenance, Removal
from inshuman.schemas.settings import Settings
from inshuman.tasks.forget.removals import RemovalIndex
from inshuman.tasks.ingest.candidates import Candidate
from inshuman.tasks.ingest.inputs import Input, Url
from inshuman.tasks.match.assignment import assign_scenes
from inshuman.tasks.match.features import SceneFeatures
from inshuman.tasks.match.stage import list_suitability_warnings
from inshuman.tasks.pairs.restrictions import find_photo_restrictions
from inshuman.tasks.split.assignment import assign_splits
from inshuman.tasks.split.neighbours import select_neighbours
from inshuman.vision.similarity_search import find_similar_pairs, make_graph

DAY = SceneFeatures(light=(60, 0, 0), colourfulness=20, room=0.3, skyline=0.6)
NIGHT = DAY.model_copy(update={"light": (10, 0, 0)})
SPELLINGS = ["Zo\xeb", "Zoe\u0308", "ZO\xcb"]


def make_candidate(name, view_seed, person_id=None):
    thumbnail = np.random.default_rng(view_seed).bytes(256)
    metadata = ImageMetadata(id=compute_stable_hash(name), size=(9, 9), thumbnail=thumbnail)
    return Candidate(Input(name, Url(name), Provenance(origin=name), person_id), metadata)


def make_photos(people_count, scene_count, test_fraction=0):
    people = [make_candidate(f"p{index}", [index, ord("p")]) for index in range(people_count)]
    scenes = [make_candidate(f"s{index}", [index, ord("s")]) for index in range(scene_count)]
    return assign_splits(people, scenes, [], Settings(test_fraction=test_fraction))[:2]


def test_photos_of_one_outfit_share_a_split_but_not_a_group_and_a_chain_of_them_is_cut():
    people = [make_candidate(f"p{index}", index) for index in range(100)]
    axes = np.eye(100, dtype=np.float32)
    vectors = [
        *axes[np.arange(40) // 4],
        *(0.93**0.5 * axes[10] + 0.07**0.5 * axes[40:]),
    ]  # ten outfits, and lookalikes
    outfits = {person.metadata.id: np.float32(vector) for person, vector in zip(people, vectors, strict=True)}
    photos, _, _ = assign_splits(people, [], [], Settings(test_fraction=0.5), outfits=outfits)
    assert all(len({photo.side for photo in photos[start : start + 4]}) == 1 for start in range(0, 40, 4))
    assert {photo.side for photo in photos[40:]} == {"train", "test"}
    assert len({photo.group for photo in photos}) == 100


def make_embeddings(identities):
    """Return a unit vector per item of `identities`, (n, 128) float32. Two of one identity have a cosine near 0.64."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(max(identities) + 1, 128))[identities] + 0.75 * rng.normal(size=(len(identities), 128))
    return np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


@given(
    st.lists(st.tuples(st.integers(0, 12), st.sampled_from([None, *"abcde"])), min_size=1, max_size=25),
    st.integers(1, 5),
    st.integers(0, 25),
)
def test_no_view_or_person_is_in_both_splits_and_stored_photos_do_not_move(rows, scene_count, stored_count):
    people = [make_candidate(f"p{index}", view_seed, person_id) for index, (view_seed, person_id) in enumerate(rows)]
    scenes = [make_candidate(f"s{index}", index) for index in range(scene_count)]
    settings = Settings(test_fraction=0.5)
    stored_people, stored_scenes, skipped = assign_splits(people[:stored_count], scenes, [], settings)
    assert skipped == []
    person_photos, scene_photos, skipped = assign_splits(people, scenes, stored_people + stored_scenes, settings)
    assert all(photo in person_photos for photo in stored_people)
    assert scene_photos == stored_scenes
    assert len(person_photos) + len(skipped) == len(people)
    splits_by_key = defaultdict(set)
    for photo in person_photos:
        for key in filter(None, (photo.thumbnail, photo.person_id, photo.group)):
            splits_by_key[key].add(photo.side)
    assert all(len(splits) == 1 for splits in splits_by_key.values())
    assert {photo.side for photo in person_photos} <= {scene.side for scene in scene_photos}


def test_faces_group_people_and_a_photo_with_faces_from_both_splits_is_skipped():
    vectors = make_embeddings([index % 20 for index in range(60)])
    settings = Settings(test_fraction=0.5, same_face=0.4)
    people = [make_candidate(f"p{index}", index) for index in range(60)]
    scenes = [make_candidate(f"s{index}", 99 + index) for index in range(6)]
    faces = {person.metadata.id: vectors[[index]] for index, person in enumerate(people)}
    stored_people, stored_scenes, _ = assign_splits(people[:40], scenes, [], settings, faces)
    splits = [photo.side for photo in stored_people]
    bridge = make_candidate("both", 77)
    faces[bridge.metadata.id] = vectors[[splits.index("train"), splits.index("test")]]
    photos, _, skipped = assign_splits([*people, bridge], scenes, stored_people + stored_scenes, settings, faces)
    assert [(skip.input, skip.reason) for skip in skipped] == [("both", "would link the train and test splits")]
    assert len({(index % 20, photo.group, photo.side) for index, photo in enumerate(photos)}) == 20
    assert len({photo.group for photo in photos}) == 20


def test_a_scene_gets_the_split_of_the_people_photo_that_it_mirrors():
    people = [make_candidate(f"p{index}", index) for index in range(30)]
    scenes = []
    for person in people:
        mirrored = np.frombuffer(person.metadata.thumbnail, np.uint8).reshape(16, 16)[:, ::-1].tobytes()
        metadata = ImageMetadata(id=compute_stable_hash(person.metadata.id), size=(9, 9), thumbnail=mirrored)
        scenes.append(Candidate(person.input, metadata))
    person_photos, scene_photos, _ = assign_splits(people, scenes, [], Settings(test_fraction=0.5))
    assert [photo.side for photo in person_photos] == [scene.side for scene in scene_photos]


def test_a_person_id_added_later_restricts_its_photos_in_the_test_split():
    people, scenes = make_photos(20, 6, 0.5)
    candidates = [make_candidate(f"p{index}", index, "same person") for index in range(20)]
    photos, _, _ = assign_splits(candidates, [], people + scenes, Settings())
    expected_ids = {photo.id for photo in people if photo.side == "test"}
    assert expected_ids
    assert set(find_photo_restrictions(photos, Settings())) == expected_ids


@pytest.mark.parametrize("stored_id", SPELLINGS)
@pytest.mark.parametrize("side", ["train", "test"])
def test_every_spelling_of_a_person_id_joins_its_stored_group(stored_id, side):
    people, scenes = make_photos(40, 10, 0.5)
    stored = [*people, *scenes]
    stored[30] = replace(stored[30], person_id=stored_id, group=stored_id, side=side)
    new = [make_candidate(f"new{index}", index, person_id) for index, person_id in enumerate(SPELLINGS)]
    neighbours = select_neighbours(stored, new, (), ())
    photos, _, _ = assign_splits(new, [], neighbours, Settings(test_fraction=0.5))
    assert [(photo.group, photo.side) for photo in photos] == [(stored_id, side)] * len(SPELLINGS)

    leaked = replace(stored[0], person_id=SPELLINGS[0], side="train" if side == "test" else "test")
    assert len(find_photo_restrictions([stored[30], leaked], Settings())) == 1


@pytest.mark.parametrize("forgotten_id", SPELLINGS)
def test_a_removal_from_an_earlier_release_covers_every_spelling(forgotten_id):
    key = compute_stable_hash("person", forgotten_id.casefold())
    index = RemovalIndex([Removal(id="", person_ids=[key], photos=[], fingerprints=[])])
    assert all(map(index.has_person, SPELLINGS))
    assert not index.has_person("Zoe")


@pytest.mark.parametrize("identities", [[index // 3 for index in range(6000)], [index % 2 for index in range(3000)]])
def test_a_bucketed_search_finds_the_identities_with_few_links(identities):
    links = find_similar_pairs(make_embeddings(identities), 0, 0.48, buckets_per_vector=12)
    labels = connected_components(make_graph(links, len(identities)), directed=False)[1]
    assert len(set(zip(labels, identities, strict=True))) <= 1.02 * len(set(identities))
    assert len(set(labels)) >= 0.98 * len(set(identities))
    assert len(links) < 100 * len(identities)


def test_the_test_split_size_approximates_test_fraction():
    people, _ = make_photos(2000, 50, 0.05)
    assert 70 < sum(photo.side == "test" for photo in people) < 130


def test_people_are_matched_to_scenes_with_similar_lighting_and_free_ground():
    people, scenes = make_photos(2, 3)
    no_ground = DAY.model_copy(update={"room": 0})
    features = dict(zip((photo.id for photo in people + scenes), [DAY, NIGHT, NIGHT, no_ground, DAY], strict=True))
    matches = assign_scenes([(person, 0) for person in people], scenes, [], features.get, 0)
    assert {match.person: match.scene for match in matches} == {people[0].id: scenes[2].id, people[1].id: scenes[0].id}


@given(st.integers(1, 60), st.integers(2, 40), st.integers(0, 9))
def test_scenes_are_used_evenly_within_each_split_in_any_input_order(people_count, scene_count, seed):
    people, scenes = make_photos(people_count, scene_count, 0.3)
    features = {photo.id: (DAY, NIGHT)[int(photo.id, 16) % 2] for photo in people + scenes}
    slots = [(person, 0) for person in people]
    matches = assign_scenes(slots, scenes, [], features.get, seed)
    assert matches == assign_scenes(slots[::-1], scenes[::-1], [], features.get, seed)
    assert len(matches) == len(people)
    split_by_id = {photo.id: photo.side for photo in people + scenes}
    assert all(split_by_id[match.person] == split_by_id[match.scene] for match in matches)
    use_counts = Counter(match.scene for match in matches)
    for split in {scene.side for scene in scenes}:
        assert np.ptp([use_counts[scene.id] for scene in scenes if scene.side == split]) <= 1


def set_tags(candidate, *tags):
    return replace(candidate, input=replace(candidate.input, tags=tags))


@given(st.integers(5, 14), st.integers(2, 6), st.integers(0, 99), st.sampled_from([0.001, 0.05, 0.5, 0.95]))
def test_a_first_build_has_people_and_scenes_in_both_splits(people_count, scene_count, seed, test_fraction):
    people = [make_candidate(f"p{index}", index) for index in range(people_count)]
    scenes = [make_candidate(f"s{index}", 99 + index) for index in range(scene_count)]
    for photos in assign_splits(people, scenes, [], Settings(test_fraction=test_fraction, seed=seed))[:2]:
        assert {photo.side for photo in photos} == {"train", "test"}


@given(st.lists(st.sampled_from("abc "), min_size=1, max_size=20), st.text("abc ", min_size=1, max_size=8))
def test_a_tagged_person_gets_a_scene_with_that_tag_whenever_there_is_one(person_tags, scene_tags):
    people = [set_tags(make_candidate(f"p{index}", index), *tag.strip()) for index, tag in enumerate(person_tags)]
    scenes = [set_tags(make_candidate(f"s{index}", 99 + index), *tag.strip()) for index, tag in enumerate(scene_tags)]
    people, scenes, _ = assign_splits(people, scenes, [], Settings(test_fraction=0.4))
    matches = assign_scenes([(person, 0) for person in people], scenes, [], lambda _: DAY, 0)
    scenes_by_id = {scene.id: scene for scene in scenes}
    matched_scenes = {match.person: scenes_by_id[match.scene] for match in matches}
    for person in people:
        assert (person.id in matched_scenes) == all(tag in scene_tags for tag in person.tags)
        if scene := matched_scenes.get(person.id):
            assert scene.side == person.side
            assert set(person.tags) <= set(scene.tags)


def test_skiers_find_the_only_snowy_scene_among_many_offices():
    people, scenes = make_photos(30, 200)
    features = {scene.id: DAY.model_copy(update={"places": {"snow": 0, "office": 1}}) for scene in scenes}
    features[scenes[7].id] = NIGHT.model_copy(update={"places": {"snow": 1, "office": 0}})
    for index, person in enumerate(people):
        places = {"snow": 1, "office": 0} if index < 4 else {"snow": 0.5, "office": 1}
        features[person.id] = DAY.model_copy(update={"places": places})
    matches = assign_scenes([(person, 0) for person in people], scenes, [], features.get, 0)
    assert {match.person for match in matches if match.scene == scenes[7].id} == {person.id for person in people[:4]}
    names = dict.fromkeys(features, "a.jpg")
    assert list_suitability_warnings(matches, features, names) == []
    office_matches = assign_scenes([(person, 0) for person in people], scenes[8:], [], features.get, 0)
    assert "in 4 matches" in list_suitability_warnings(office_matches, features, names)[0]


@pytest.mark.parametrize(("snowy_count", "expected_use_count"), [(40, 1), (4, 10)])
def test_a_scene_is_reused_only_when_suitable_scenes_are_scarce(snowy_count, expected_use_count):
    people, scenes = make_photos(40, 200)
    features = {person.id: DAY.model_copy(update={"places": {"snow": 1, "office": 0}}) for person in people}
    for index, scene in enumerate(scenes):
        places = {"snow": index < snowy_count, "office": index >= snowy_count}
        features[scene.id] = DAY.model_copy(update={"places": places})
    matches = assign_scenes([(person, 0) for person in people], scenes, [], features.get, 0)
    assert set(Counter(match.scene for match in matches).values()) == {expected_use_count}
