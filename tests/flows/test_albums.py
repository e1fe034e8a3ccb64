"""The real path from albums, and the list columns `mask` and `clean_plate`."""

import numpy as np
import pytest
from PIL import Image
from support.clips import SIZE, draw_frame
from support.photos import draw_street
from support.stores import read_all_rows

import inshuman


@pytest.fixture
def write_list(tmp_path):
    """Return a function that writes a list from rows of cells. A cell that is an array becomes a PNG file."""

    def write(heading, *rows):
        lines = [heading]
        for row_index, row in enumerate(rows):
            cells = [cell if isinstance(cell, str) else f"{row_index}-{index}.png" for index, cell in enumerate(row)]
            for name, cell in zip(cells, row, strict=True):
                if not isinstance(cell, str):
                    Image.fromarray(cell).save(tmp_path / name)
            lines.append(",".join(cells))
        (tmp_path / "people.csv").write_text("\n".join(lines))
        return tmp_path / "people.csv"

    return write


def measure_error(row, scene):
    return np.abs(np.array(row["background"], int) - scene)[np.array(row["mask"]) > 0].mean()


def test_album_pairs_only_one_person_id_in_one_outfit(walk, walk_options, write_list):
    other_outfit = draw_frame(walk.scene, 0.5, 0.22, person_index=1)[0]
    rows = (walk.frames[0], "anna"), (walk.frames[5], "Anna"), (other_outfit, "anna"), (walk.frames[2], "ben")
    people = write_list("path,person_id", *rows)
    assert inshuman.build(people, **walk_options).accepted["real"] == 2
    rows = read_all_rows(walk_options["store"])
    assert {(row["person_origin"], row["scene_origin"], row["generator"]) for row in rows} == {
        ("0-0.png", "1-0.png", "album"),
        ("1-0.png", "0-0.png", "album"),
    }
    assert all(measure_error(row, walk.scene) < 2 and np.ptp(np.array(row["source"])[:, :10]) == 0 for row in rows)
    assert not inshuman.build(people, **walk_options).changed
    assert len(inshuman.forget("anna", confirm=True, store=walk_options["store"]).pairs) == 2


def test_mask_and_clean_plate_replace_those_of_a_recorded_album_pair(walk, walk_options, write_list):
    scene = draw_street(8, SIZE)
    photo, mask = draw_frame(scene, 0.5, 0.22)
    inshuman.build(write_list("path,person_id", (photo, "anna"), (walk.frames[0], "anna")), **walk_options)
    before = {row["scene_origin"]: row for row in read_all_rows(walk_options["store"])}["0-0.png"]
    assert before["inpainted_fraction"] > 0.9

    darker_plate = (scene * 0.8).astype(np.uint8)
    rows = (photo, "anna", mask, darker_plate), (walk.frames[0], "anna", "", "")
    inshuman.build(write_list("path,person_id,mask,clean_plate", *rows), **walk_options)
    after = {row["pair_id"]: row for row in read_all_rows(walk_options["store"])}[before["pair_id"]]
    assert after["inpainted_fraction"] == 0
    assert np.array_equal(np.array(after["mask"]) > 0, mask)
    assert measure_error(after, scene) < 3


def test_reverse_pair_uses_the_mask_and_clean_plate(inputs, options, write_list):
    (photo, mask), (other_photo, _) = inputs.people_images[:2]
    scene = draw_street(1000)
    people = write_list("path,mask,clean_plate", (photo, mask, scene), (other_photo, mask[:100], ""))
    result = inshuman.build(**options | {"people": people, "generator": "cutout"})
    assert [skip.reason.partition(":")[0] for skip in result.skipped] == ["its mask is unusable"]
    (row,) = (row for row in read_all_rows(options["store"]) if row["path"] == "reverse")
    assert np.array_equal(np.array(row["mask"]) > 0, mask)
    assert measure_error(row, scene) < 1
