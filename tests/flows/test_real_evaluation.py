"""Evaluating a generator on a version of real pairs."""

from pathlib import Path

import numpy as np
from PIL import Image
from support.stores import read_all_rows, read_tree

import inshuman
from inshuman.storage.store import Store


def test_real_test_pairs_are_evaluated_and_their_outputs_can_be_forgotten(walk, walk_options, tmp_path):
    store = walk_options["store"]
    inshuman.build(videos=walk.clip, test_fraction=1, **walk_options)
    expected_sources = {np.asarray(row["source"]).tobytes() for row in read_all_rows(store)}

    options = {"preset": "lite", "models": {"clip": "none", "lpips": "none"}}
    records = read_tree(store / "records")
    with Store(store).lock_for_writing():  # a free evaluation needs no lock
        result = inshuman.evaluate(store=store, generator="cutout", out=tmp_path / "out", **options)
    assert read_tree(store / "records") == records

    sources = [np.asarray(Image.open(Path(result.folder, case.source))).tobytes() for case in result.cases]
    assert (len(sources), set(sources)) == (2, expected_sources)
    inshuman.verify(store=store)
    assert not inshuman.build(videos=walk.clip, test_fraction=1, **walk_options).changed
    inshuman.forget(walk.clip, confirm=True, store=store)
    assert list(store.rglob("*.png")) == []
    inshuman.verify(store=store)
