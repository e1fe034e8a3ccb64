"""`inshuman import`."""

import numpy as np
import pytest
from PIL import Image
from support.photos import bend_person, draw_street, get_sample_people, paste_person
from support.stores import read_all_rows

import inshuman
from inshuman.schemas.errors import NoUsableInputError, UsageError

HEADING = "source,background,output,person_id,licence,scene_credit,generator"


@pytest.fixture
def write_triplets(inputs, tmp_path):
    """Return a function that writes a table. `output.png` is person 0 in scene 0, at a higher resolution."""
    output = paste_person(draw_street(0), bend_person(get_sample_people()[0]))[0]
    Image.fromarray(output).resize((768, 576), Image.Resampling.LANCZOS).save(tmp_path / "output.png")

    def write(*rows):
        text = "\n".join([HEADING, *rows]).format(people=inputs.people, scenes=inputs.scenes)
        (tmp_path / "triplets.csv").write_text(text)
        return tmp_path / "triplets.csv"

    return write


def test_import_publishes_aligned_twins_with_provenance_once(write_triplets, store, cli):
    row = "{people}/p0.png,{scenes}/s0.png,output.png,anna,CC BY 4.0,Ben,ComfyUI"
    triplets = write_triplets(row, row, "{people}/p0.png,{scenes}/s0.png,absent.png", "{people}/p0.png,,output.png")
    result = cli("import", triplets, "--json", store=store, preset="lite", model="flux").json
    assert (result["accepted"], result["calls"]) == ({"forward": 1, "reverse": 1, "real": 0}, 0)
    assert [(skip["input"], skip["code"]) for skip in result["skipped"]] == [
        ("row 4", "unreadable"),
        ("row 5", "unreadable"),
    ]
    rows = {row["path"]: row for row in read_all_rows(store)}
    assert np.array_equal(rows["forward"]["background"], draw_street(0))
    assert rows["forward"]["target"].size == (512, 384)
    columns = "generator", "generator_model", "person_id", "person_licence", "scene_credit", "scene_licence"
    assert [rows["reverse"][name] for name in columns] == ["import:comfyui", "flux", "anna", "CC BY 4.0", "Ben", None]
    assert not inshuman.import_triplets(triplets, store=store).changed

    removal = inshuman.forget("anna", confirm=True, store=store)
    assert (removal.composites, len(removal.pairs)) == (1, 2)
    inshuman.verify(store=store)
    with pytest.raises(NoUsableInputError, match="forgotten"):
        inshuman.import_triplets(triplets, store=store)


def test_row_across_the_splits_or_without_rights_is_skipped(write_triplets, store):
    inshuman.import_triplets(
        write_triplets("{people}/p0.png,{scenes}/s0.png,output.png"), store=store, preset="lite", test_fraction=1
    )
    rows = (
        "{people}/p1.png,{scenes}/s1.png,output.png",
        "{people}/p2.png,{scenes}/s1.png,output.png,,all rights reserved",
    )
    result = inshuman.import_triplets(write_triplets(*rows), store=store, test_fraction=0)
    assert [skip.code for skip in result.skipped] == ["licence"]
    assert sorted(row["side"] for row in read_all_rows(store)) == ["test", "test", "train", "train"]
    with pytest.raises(NoUsableInputError, match="would link the splits"):
        inshuman.import_triplets(write_triplets("{people}/p1.png,{scenes}/s0.png,output.png"), store=store)


def test_resumed_import_with_a_skipped_row_is_not_reported_as_fruitless(write_triplets, store, monkeypatch):
    triplets = write_triplets(
        "{people}/p0.png,{scenes}/s0.png,output.png", "{people}/p0.png,{scenes}/s0.png,absent.png"
    )
    with monkeypatch.context() as patch:
        patch.setattr("inshuman.flows.importing.caption_photos", None)
        with pytest.raises(TypeError):
            inshuman.import_triplets(triplets, store=store, preset="lite")
    result = inshuman.import_triplets(triplets, store=store, preset="lite")
    assert (result.version, len(result.skipped), result.fruitless) == ("v1", 1, None)


def test_table_without_a_column_is_refused_before_a_store_is_made(tmp_path):
    (tmp_path / "triplets.csv").write_text("source,background\na.png,b.png")
    with pytest.raises(UsageError, match="no column named output"):
        inshuman.import_triplets(tmp_path / "triplets.csv", store=tmp_path / "store")
    assert not (tmp_path / "store").exists()
