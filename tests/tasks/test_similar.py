import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from inshuman.vision.similarity_search import find_similar_pairs, make_graph

THRESHOLD = 0.48


def create_vectors(vector_count, identity_count, noise):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((identity_count, 128), np.float32)[np.arange(vector_count) % identity_count]
    vectors += noise * rng.standard_normal(vectors.shape, np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def label_components(links, node_count):
    return connected_components(make_graph(links, node_count), directed=False)[1].tolist()


@pytest.mark.parametrize("identity_count", [2, 100])
@pytest.mark.parametrize("known_count", [0, 150, 299, 300])
def test_a_small_search_has_the_components_of_a_brute_force_search(identity_count, known_count):
    vectors = create_vectors(300, identity_count, noise=1.1)
    matches = vectors @ vectors.T > THRESHOLD
    matches[:known_count, :known_count] = False
    links = find_similar_pairs(vectors, known_count, THRESHOLD, 12)
    assert label_components(links, 300) == label_components(np.argwhere(matches), 300)


def test_the_link_count_is_linear_in_the_photos_of_one_face():
    links = find_similar_pairs(create_vectors(1000, 1, noise=0.1), 0, THRESHOLD, 12)
    assert set(label_components(links, 1000)) == {0}
    assert len(links) < 10_000


def test_a_bucketed_search_is_deterministic():
    vectors = create_vectors(1500, 500, noise=0.8)
    assert np.array_equal(find_similar_pairs(vectors, 0, THRESHOLD, 4), find_similar_pairs(vectors, 0, THRESHOLD, 4))


def test_faiss_is_not_imported_without_new_vectors():
    script = (
        "import sys, numpy; from inshuman.vision.similarity_search import find_similar_pairs;"
        "find_similar_pairs(numpy.eye(3, dtype='f'), 3, 0.5, 12); print('faiss' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
