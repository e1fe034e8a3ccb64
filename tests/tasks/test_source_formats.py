"""The formats in which public data sets and annotation tools list images."""

import csv
import io
import json
import tarfile
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from inshuman.schemas.errors import InvalidInputError, UsageError
from inshuman.schemas.settings import IngestSettings
from inshuman.tasks.ingest.inputs import Url
from inshuman.tasks.ingest.sources import list_inputs, read_source

URLS = [f"https://example.org/{index}" for index in range(3)]


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def write_archive(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def read_content(item):
    """Return the input's URL, its text, or the reason that it cannot be read."""
    if isinstance(item.location, Url):
        return item.location.address
    try:
        return item.location.read_bytes(IngestSettings()).decode()
    except InvalidInputError as error:
        return f"{error.code}: {error}"


def list_contents(source, **settings):
    return [read_content(item) for item in list_inputs(source, IngestSettings(**settings))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", 'caption\turl\nfirst\t{}\n"Open, says the sign\t{}\nlast\t{}\n'),
        ("a.tsv", 'url\tcaption\n{}\t"open\n{}\tclosed"\n{}\t"open'),
        ("a.tsv", 'url\tcaption\n{}\t"two\nlines"\n{}\t"see\nhttps://example.org/page"\n{}\t"a ""quote"""\n'),
        ("a.csv", "caption,url\n# a comment\nfirst,{}\n# 1 fan,{}\n#last,{}\n"),
        ("a.tsv", "first\t{}\n# 1 fan\t{}\nlast\t{}\n"),
        ("a.tsv", "{}\ta man\n{}\tphoto\n{}\turl\n"),
        ("a.tsv", 'first\t{}\n"photo\nof a man"\t{}\nlast\t{}\n'),
        ("a.csv", "url,caption\n{},first\n{}," + "x" * 500_000 + "\n{},last\n"),
        ("photos.tsv000", "photo_url\tphoto_image_url\n" + "https://example.org/page\t{}\n" * 3),
        ("a.csv", "ImageID,OriginalURL,OriginalLandingURL\n" + "0a,{},https://example.org/page\n" * 3),
    ],
    ids=[
        *("stray quote", "stray quotes that pair up", "multiline cells", "hash caption", "hash caption, no header"),
        *("caption like a heading", "line like a header", "large cell", "Unsplash", "Open Images"),
    ],
)
def test_no_row_of_a_table_is_lost(tmp_path, name, text):
    assert list_contents(write_files(tmp_path, {name: text.format(*URLS)}) / name) == URLS


@given(st.lists(st.text('#" ,;\t\nab', max_size=8), min_size=3, max_size=3), st.sampled_from(",\t"), st.booleans())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@example(captions=["", "", "\n\t"], separator="\t", is_caption_first=False)
@example(captions=["", "", "\n\n"], separator="\t", is_caption_first=False)
@example(captions=["a\t\n", "", ""], separator="\t", is_caption_first=True)
def test_no_caption_hides_a_row(tmp_path, captions, separator, is_caption_first):
    rows = [("url", "caption"), *zip(URLS, captions, strict=True)]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(row[::-1] if is_caption_first else row for row in rows)
    assert list_contents(tmp_path / "a.csv") == URLS


def test_a_directory_of_parquet_parts_reports_null_urls_and_unused_columns(tmp_path):
    for index, urls in enumerate([[URLS[0], None], URLS[1:]]):
        pq.write_table(pa.table({"URL": urls, "TEXT": ["a", None]}), tmp_path / f"part-{index}.snappy.parquet")
    write_files(tmp_path, {"_SUCCESS": ""})
    inputs, warnings = read_source(tmp_path, IngestSettings())
    assert list(map(read_content, inputs)) == [URLS[0], "invalid_entry: there is no path or url", *URLS[1:]]
    assert inputs[1].name == "part-0.snappy.parquet, row 2"
    assert warnings == [f"Columns of {tmp_path.name} that were not used: TEXT."]


@pytest.mark.parametrize(
    "columns",
    [
        {"image": [{"bytes": b"first", "path": "a.jpg"}, {"bytes": b"second", "path": None}]},
        {"image": [b"first", b"second"], "embedding": [b"x", b"y"]},
        {"image": pa.array([(None, "a.jpg"), (None, "b.jpg")], pa.struct({"bytes": pa.binary(), "path": pa.string()}))},
    ],
)
def test_parquet_images_are_read_with_their_rows(tmp_path, columns):
    write_files(tmp_path, {"a.jpg": "first", "b.jpg": "second"})
    pq.write_table(pa.table(columns | {"license": [4, 6]}), tmp_path / "a.parquet", row_group_size=1)
    actual = [(read_content(item), item.provenance.licence) for item in list_inputs(tmp_path / "a.parquet")]
    assert actual == [("first", "4"), ("second", "6")]


@pytest.mark.parametrize("container", ["directory", "a.zip", "a.tar", "a.tar.gz"])
def test_sidecars_and_metadata_files_describe_their_images(tmp_path, container):
    files = {
        "train/a.JPEG": "first",
        "train/a.json": '{"meta": {"license": "CC0"}}',
        "train/a.txt": "a caption",
        "train/b.jfif": "second",
        "train/b.jfif.json": '{"consent": false}',
        "train/c.png": "third",
        "train/metadata.csv": "file_name,rights\n./b.jfif,CC BY-ND\na.JPEG,no AI\nd.jpg,CC0\n",
        "__MACOSX/train/._a.JPEG": "",
    }
    source = (write_files if container == "directory" else write_archive)(tmp_path / container, files)
    assert [(read_content(item), item.provenance.licence, item.has_consent) for item in list_inputs(source)] == [
        ("first", "CC0 | no AI", None),
        ("second", "CC BY-ND", False),
        ("third", None, None),
        ("invalid_entry: a metadata file lists it, but it is missing", "CC0", None),
    ]


@pytest.mark.parametrize("byte_count", [0, 514, 1024, 1100])
def test_a_truncated_shard_is_named_and_the_others_are_read(tmp_path, byte_count):
    shard = write_archive(tmp_path / "00000.tar", {"0.jpg": "first", "0.json": "{}"})
    write_files(tmp_path, {"00001.tar": shard.read_bytes()[:byte_count], "00001.parquet": "PAR1"})
    first, second = list_contents(tmp_path)
    assert first == "first"
    assert second.startswith("invalid_entry: Cannot read the archive 00001.tar")


def test_a_zip_member_over_the_size_limit_is_not_decompressed(tmp_path):
    (item,) = list_inputs(write_archive(tmp_path / "a.zip", {"a.jpg": "x" * 2**21}))
    with pytest.raises(InvalidInputError, match="too large"):
        item.location.read_bytes(IngestSettings(max_megabytes=1))


@pytest.mark.parametrize(("id_type", "prefix"), [(int, ""), (str, ""), (float, "\ufeff")])
def test_coco_rows_get_their_own_licence_table_and_use_the_location_that_exists(tmp_path, id_type, prefix):
    images = [
        {"file_name": "a.jpg", "coco_url": URLS[0], "license": id_type(1)},
        {"file_name": "b.jpg", "coco_url": URLS[1], "license": id_type(3)},
    ]
    licences = [{"id": 1, "url": "https://creativecommons.org/licenses/by-nd/2.0/"}, {"id": 3, "name": "CC0"}]
    document = {"annotations": [{"id": index} for index in range(10**5)], "images": images, "licenses": licences}
    write_files(tmp_path, {"a.jpg": "first", "a.json": prefix + json.dumps(document)})
    actual = [(read_content(item), item.provenance.licence) for item in list_inputs(tmp_path / "a.json")]
    assert actual == [("first", licences[0]["url"]), (URLS[1], "CC0")]


@pytest.mark.parametrize(
    ("name", "text", "path_column"),
    [
        ("a.json", json.dumps([{"data": {"image": url}} for url in URLS]), "data.image"),
        ("a.jsonl", f"{json.dumps({'images': URLS[:2]})}\n{json.dumps({'images': URLS[2:]})}", "images"),
        ("a.csv", "Src,Width\n" + "".join(f"{url},9\n" for url in URLS), "src"),
        ("a.csv", "".join(f"https://example.org/page,{url}\n" for url in URLS), 2),
    ],
)
def test_an_unknown_column_is_read_once_the_setting_names_it(tmp_path, name, text, path_column):
    source = write_files(tmp_path, {name: text}) / name
    with pytest.raises(UsageError, match=r"ingest\.path_column"):
        list_inputs(source)
    assert list_contents(source, path_column=path_column) == URLS


@pytest.mark.parametrize("heading", ["license_url", "LicenseName", "Rights", "dc:rights", "copyright", "licence id"])
def test_every_licence_column_is_read(tmp_path, heading):
    write_files(tmp_path, {"a.csv": f"path,licence,{heading}\na.jpg,CC0,other\n"})
    assert list_inputs(tmp_path / "a.csv")[0].provenance.licence == "CC0 | other"


def test_only_a_clear_yes_is_consent(tmp_path):
    expected = {"Yes": True, "TRUE": True, "1": True, "": None, "no": False, "Withdrawn": False, "pending": False}
    write_files(tmp_path, {"a.csv": "path,Consent\n" + "".join(f"a.jpg,{text}\n" for text in expected)})
    assert [item.has_consent for item in list_inputs(tmp_path / "a.csv")] == list(expected.values())


def test_a_spelling_of_null_is_no_person_id_and_no_consent(tmp_path):
    rows = "".join(f"a.jpg,{text},{text}\n" for text in ("NaN", "N/A", "NULL", "Nan"))
    inputs = list_inputs(write_files(tmp_path, {"a.csv": f"path,person_id,consent\n{rows}"}) / "a.csv")
    assert [(item.person_id, item.has_consent) for item in inputs] == [(None, False)] * 3 + [("Nan", False)]


def test_a_file_named_like_a_heading_hides_no_row(tmp_path):
    write_files(tmp_path, {"a.txt": "a.jpg\nphoto\nb.jpg\n"})
    assert [item.name for item in list_inputs(tmp_path / "a.txt")] == ["a.jpg", "photo", "b.jpg"]


def test_an_imagefolder_mask_belongs_to_its_photo(tmp_path):
    files = {
        "train/a.jpg": "photo",
        "train/m.png": "mask",
        "train/metadata.jsonl": '{"file_name": "a.jpg", "mask": "m.png"}',
    }
    (item,) = list_inputs(write_files(tmp_path, files))
    assert (read_content(item), read_content(item.mask)) == ("photo", "mask")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_unused_text_is_not_held_in_memory(tmp_path, name):
    row = "a.jpg,{}\n" if name == "a.csv" else '{{"path": "a.jpg", "text": "{}"}}\n'
    write_files(tmp_path, {name: "path,text\n" * (name == "a.csv") + row.format("x" * 50_000) * 600})
    tracemalloc.start()
    try:
        assert len(list_inputs(tmp_path / name)) == 600
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / name).stat().st_size / 2
    finally:
        tracemalloc.stop()
