from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import write_cases
from support.photos import ZIDANE, analyze_image, draw_street, load_image

import inshuman
from inshuman.tasks.ingest.samples import get_sample_path
from inshuman.trainer.evaluation.ids import compute_identity_similarity

A = [1, 0, 0]
B = [0, 1, 0]
C = [0, 0, 1]
NEAR_A = [0.8, 0.6, 0]
NEAR_B = [0, 0.6, 0.8]


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ([A], [NEAR_A], 0.8),
        ([A, B], [NEAR_B, NEAR_A], (0.8 + 0.6) / 2),
        ([A, B], [NEAR_A], 0.8 / 2),
        ([A], [C, NEAR_A, B], 0.8 / 3),
        ([A, B], [NEAR_A, [0.6, 0, 0.8]], (0.6 + 0.6) / 2),  # greedy matching would give 0.4
        ([A], [[-1, 0, 0]], -1),
        ([A], [], 0),
        ([], [A], 0),
        ([], [], None),
    ],
)
def test_ids_equals_precomputed_values(source, output, expected):
    assert compute_identity_similarity(source, output) == pytest.approx(expected)


@given(st.integers(1, 4), st.integers(0, 2), st.integers(0, 999))
def test_ids_is_the_symmetric_maximum_over_all_assignments(face_count, extra_face_count, seed):
    vectors = np.random.default_rng(seed).normal(size=(2 * face_count + extra_face_count, 5))
    smaller_set, larger_set = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), [face_count])
    expected = max(
        (smaller_set * assignment).sum() for assignment in map(np.array, permutations(larger_set, face_count))
    ) / len(larger_set)
    assert compute_identity_similarity(smaller_set.tolist(), larger_set.tolist()) == pytest.approx(expected)
    assert compute_identity_similarity(larger_set.tolist(), smaller_set.tolist()) == pytest.approx(expected)


def test_ids_on_real_faces_that_fill_the_frame(paper, tmp_path):
    options = {"preset": "lite", "models": {"faces": paper["faces"], "clip": "none", "lpips": "none", "dino": "none"}}
    astronaut = load_image(get_sample_path("scikit-image", "skimage/data/astronaut.png"))
    (face,) = analyze_image(astronaut, **options).faces
    face_crop = np.ascontiguousarray(astronaut[face.box.slices])
    two_men = load_image(ZIDANE)
    scene = draw_street(0)
    one_man = np.ascontiguousarray(two_men[:, 750:])
    pairs = {
        "same": (face_crop, astronaut),
        "other": (face_crop, one_man),
        "lost": (two_men, one_man),
        "none": (scene, scene),
    }
    cases_path = write_cases(tmp_path, {name: (source, scene, output) for name, (source, output) in pairs.items()})
    result = inshuman.evaluate(cases_path, out=tmp_path / "out", **options)
    same, other, lost, none = result.cases
    assert same.ids > 0.7
    assert other.ids < 0.25
    assert none.ids is None
    assert (lost.source_faces, lost.output_faces, lost.ids) == (2, 1, pytest.approx(0.5, abs=0.05))
    assert result.ids == pytest.approx((same.ids + other.ids + lost.ids) / 3, abs=1e-3)
    assert any("FFIP" in note for note in result.notes)
