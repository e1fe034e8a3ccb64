"""Which photos `forget` selects, and what later builds do with them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.photos import draw_street, get_sample_people, load_image, paste_person
from support.server import LocalServer
from support.stores import read_all_rows, read_tree

import inshuman
from inshuman.schemas.errors import InshumanError
from inshuman.storage.records import Records
from inshuman.storage.store import Store

LOOPBACK = {"ingest": {"allow_hosts": ["127.0.0.1"]}}


@pytest.fixture
def build_rows(options, tmp_path):
    """Builds from (location, person_id) rows."""

    def build(*rows, **changes):
        (tmp_path / "list.csv").write_text("\n".join(["path,person_id", *(f"{path},{name}" for path, name in rows)]))
        return inshuman.build(**options | {"people": tmp_path / "list.csv", "generator": "cutout"} | LOOPBACK | changes)

    return build


@pytest.fixture
def photos(inputs):
    return sorted(inputs.people.iterdir())


@pytest.fixture
def server(photos):
    """Serves photo N for a URL that ends in N, unless N is in `offline`."""

    def respond(request):
        index = int(request.path[-1])
        return (404, b"") if index in local_server.offline else (200, photos[index].read_bytes())

    with LocalServer(respond) as local_server:
        local_server.offline = {8, 9}
        yield local_server


def get_column(store, column):
    return {row[column] for row in read_all_rows(store)}


def get_skip_codes(result):
    return [skip.code for skip in result.skipped]


def find_pixel_files(store, photo):
    images = (path for path in store.rglob("*.png") if "contact-sheets" not in path.parts)
    return [path for path in images if np.array_equal(load_image(path), load_image(photo))]


def set_recorded_origins(store, origins):
    """Record people photos with these origins alone, as an earlier release did."""
    opened_store = Store(store)
    with opened_store.lock_for_writing():
        journal = Records(opened_store).photos
        for photo in journal.list_all():
            origin = origins.get(photo.provenance.origin)
            if origin:
                provenance = replace(photo.provenance, origin=origin)
                journal.write(replace(photo, provenance=provenance))


def test_urls_that_differ_in_a_secret_are_published_and_forgotten_separately(build_rows, server, store):
    urls = [f"{server.url}/get?jwt=hunter{index}" for index in (0, 1, 8, 9)]
    result = build_rows(*zip(urls, "abcd", strict=True))
    assert len(get_column(store, "person_origin")) == 2
    assert len({skip.input for skip in result.skipped}) == 2
    assert "hunter" not in result.model_dump_json() + str(get_column(store, "person_origin"))
    assert [name for name, data in read_tree(store).items() if b"hunter" in data] == []

    shutil.rmtree(store / "cache")
    server.offline.add(0)
    inshuman.forget(urls[0], confirm=True, store=store)
    assert get_column(store, "person_id") == {"b"}


def test_an_origin_recorded_with_a_secret_is_not_published_again(built, inputs, server):
    urls = {f"p{index}.png": f"{server.url}/get?pwd=hunter{index}" for index in range(2)}
    set_recorded_origins(built, urls)
    inshuman.build(inputs.people, inputs.scenes, store=built, preset="lite", generator="cutout", test_fraction=0)
    origins = get_column(built, "person_origin")
    assert "hunter" not in str(origins)
    assert len(origins) == 4
    assert len(inshuman.forget(urls["p0.png"], store=built).photos) == 1


def test_a_url_whose_recorded_origin_is_shared_selects_by_content(built, server):
    set_recorded_origins(built, {f"p{index}.png": f"{server.url}/get?key=redacted" for index in range(3)})
    assert inshuman.forget(f"{server.url}/get?key=1", store=built, **LOOPBACK).composites == 1
    with pytest.raises(InshumanError, match="one of these photos"):
        inshuman.forget(f"{server.url}/get?key=9", confirm=True, store=built, **LOOPBACK)


def test_an_ambiguous_file_name_is_refused_and_a_full_path_is_exact(build_rows, photos, store, tmp_path):
    paths = [tmp_path / name / "0001.png" for name in "ab"]
    for path, photo in zip(paths, photos, strict=False):
        path.parent.mkdir()
        shutil.copy(photo, path)
    build_rows(*zip(paths, "ab", strict=True))
    with pytest.raises(InshumanError, match="ambiguous") as failure:
        inshuman.forget("0001.png", confirm=True, store=store)
    listed_ids = [line.split()[-1].rstrip(")") for line in str(failure.value).splitlines()[1:-1]]
    assert [inshuman.forget(photo_id, store=store).composites for photo_id in listed_ids] == [1, 1]

    shutil.copy(photos[2], paths[0])
    with pytest.raises(InshumanError, match="has changed"):
        inshuman.forget(paths[0], confirm=True, store=store)
    paths[0].unlink()
    inshuman.forget(paths[0], confirm=True, store=store)
    assert get_column(store, "person_id") == {"b"}


def test_an_id_from_a_dry_run_is_forgotten(build_rows, photos, store):
    build_rows((photos[0], "a"), (photos[1], "b"), (photos[2], "c"), dry_run=True)
    assert not list(store.glob("records/*/*"))
    assert inshuman.forget("a", confirm=True, store=store).photos == ["p0.png"]
    assert find_pixel_files(store, photos[0]) == []
    assert inshuman.forget("b", confirm=True, store=store).photos == ["p1.png"]
    result = build_rows(*((photo, "") for photo in photos[:3]), dry_run=True)
    assert get_skip_codes(result) == ["forgotten"] * 2


def test_the_id_of_a_duplicate_removes_the_kept_photo(build_rows, photos, store, tmp_path):
    Image.open(photos[0]).resize((480, 360)).save(tmp_path / "copy.jpg")
    build_rows((photos[0], ""), (tmp_path / "copy.jpg", "a"), (photos[1], ""))
    shutil.rmtree(store / "cache")
    inshuman.forget("a", confirm=True, store=store)
    assert get_column(store, "person_origin") == {"p1.png"}


def test_pixels_stored_without_a_photo_record_are_deleted(build_rows, photos, store, monkeypatch):
    def fail_split(*_):
        raise InshumanError("injected failure")

    monkeypatch.setattr("inshuman.tasks.split.stage.assign_splits", fail_split)
    with pytest.raises(InshumanError, match="injected failure"):
        build_rows((photos[0], "a"), (photos[1], "b"))
    inshuman.forget("a", confirm=True, store=store)
    assert find_pixel_files(store, photos[0]) == []
    assert len(find_pixel_files(store, photos[1])) == 1


def test_a_url_that_failed_to_download_stays_forgotten(build_rows, photos, server, store):
    rows = (f"{server.url}/0", ""), (photos[1], "")
    server.offline.add(0)
    build_rows(*rows, dry_run=True)
    inshuman.forget(rows[0][0], confirm=True, store=store, **LOOPBACK)
    server.offline.clear()
    assert get_skip_codes(build_rows(*rows, dry_run=True)) == ["forgotten"]


def test_an_unknown_id_is_an_error_and_later_builds_skip_it_with_its_copies(build_rows, photos, store, tmp_path):
    for _ in range(2):
        with pytest.raises(InshumanError, match="no such person_id"):
            inshuman.forget("a", confirm=True, store=store)
    copy = shutil.copy(photos[0], tmp_path / "copy.png")
    assert get_skip_codes(build_rows((photos[0], "a"), (copy, ""), (photos[1], ""))) == ["forgotten"] * 2
    assert get_skip_codes(build_rows((copy, ""), (photos[1], ""), dry_run=True)) == ["forgotten"]
    with pytest.raises(InshumanError, match="the store holds the same photo"):
        build_rows((photos[1], "a"), (photos[2], ""))


def test_mirrored_and_cropped_copies_are_removed_and_skipped(build_rows, photos, store, tmp_path):
    pixels = load_image(photos[0])
    copies = {"mirrored.jpg": pixels[:, ::-1], "cropped.jpg": pixels[25:-8, 35:-20], "both.jpg": pixels[12:, -40:9:-1]}
    for name, copy in copies.items():
        Image.fromarray(copy).save(tmp_path / name, quality=80)
    build_rows((photos[0], "a"), (tmp_path / "mirrored.jpg", "b"), (tmp_path / "cropped.jpg", "c"), (photos[1], ""))
    assert inshuman.forget("a", confirm=True, store=store).photos == ["cropped.jpg", "mirrored.jpg", "p0.png"]
    result = build_rows((tmp_path / "both.jpg", ""), (photos[1], ""), dry_run=True)
    assert get_skip_codes(result) == ["forgotten"]


def test_another_person_on_the_same_background_is_not_selected(built, tmp_path):
    other_person, _ = paste_person(draw_street(1000), get_sample_people()[1], across=0.3)
    Image.fromarray(other_person).save(tmp_path / "other.png")
    assert inshuman.forget(tmp_path / "other.png", store=built).photos == []


def test_bystanders_are_reported_as_not_removed(built):
    assert "bystander" in " ".join(inshuman.forget("p0.png", store=built).out_of_reach)
