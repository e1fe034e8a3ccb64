import gzip
import io
import json
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inshuman.schemas.errors import UsageError
from inshuman.schemas.settings import IngestSettings
from inshuman.tasks.ingest.sources import list_inputs

CANONICAL_CSV = "path,person_id,licence,credit\nphotos/a b.jpg,007,CC BY 4.0,Musée\nhttps://example.org/b.jpg,,,\n"
ROWS = [
    {"path": "photos/a b.jpg", "person_id": "007", "licence": "CC BY 4.0", "credit": "Musée"},
    {"path": "https://example.org/b.jpg"},
]


@pytest.fixture
def read_list_file(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a b.jpg").touch()

    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(item.location, item.person_id, item.provenance) for item in list_inputs(tmp_path / name)]

    return read


def encode_parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


def test_paths_are_relative_to_the_list_and_ids_stay_strings(read_list_file, tmp_path):
    (file, person_id, provenance), (url, missing_id, _) = read_list_file("a.csv", CANONICAL_CSV)
    assert file.path == tmp_path / "photos/a b.jpg"
    assert url.address == "https://example.org/b.jpg"
    assert person_id == "007"
    assert missing_id is None
    assert provenance.licence == "CC BY 4.0"
    assert provenance.credit == "Musée"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.CSV", "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n")),
        ("a.csv", CANONICAL_CSV.replace("\n", "\r")),
        ("a.csv", "sep=;\n" + CANONICAL_CSV.replace(",", ";")),
        ("a.csv", "My photos, 2026,,\n,,,\n" + CANONICAL_CSV + ",,,\n\n"),
        ("a.csv", CANONICAL_CSV.replace("path,person_id,licence", "File Name,Person ID,LICENSE").replace(",", " , ")),
        ("a.csv", CANONICAL_CSV.replace("photos/", "photos\\")),
        ("a.csv", CANONICAL_CSV + CANONICAL_CSV.splitlines()[0]),
        ("a.csv", CANONICAL_CSV.replace("CC BY", "CC\xa0BY")),
        ("a.tsv", CANONICAL_CSV.replace(",", "\t")),
        ("a.txt", CANONICAL_CSV.replace(",", "\t").encode("utf-16")),
        ("a.csv.gz", gzip.compress(CANONICAL_CSV.encode())),
        ("a.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.parquet", encode_parquet(ROWS)),
    ],
)
def test_list_format_variants_parse_to_the_same_inputs(read_list_file, name, content):
    assert read_list_file(name, content) == read_list_file("clean.csv", CANONICAL_CSV)


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_plain_list_needs_no_header(read_list_file, name):
    locations = [
        location for location, *_ in read_list_file(name, '# mine\n"photos/a b.jpg" \n\nhttps://example.org/b.jpg\n')
    ]
    assert locations == [location for location, *_ in read_list_file("clean.csv", CANONICAL_CSV)]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.csv", "a.jpg,b.jpg\n", "2 columns that hold locations.*ingest.path_column"),
        ("a.csv", "src,rights\na.jpg,CC0\n", "ingest.path_column to one of: src, rights"),
        ("a.jsonl", '{"data": {"src": "a.jpg"}}', "ingest.path_column set to one of: data.src"),
        ("a.csv", 'caption,path\n"open,a.jpg\n"closed",b.jpg\n', "never closed"),
        ("a.csv", 'path,credit\na,"open\nb,x\n', "never closed"),
        ("a.zip", b"PK", "Cannot read the archive"),
        ("a.csv", "path,credit\na.jpg,Smith, J.\n", "row 2: more cells"),
        ("a.csv", 'path,credit\na.jpg,"open\nb.jpg,x\n', "never closed"),
        ("a.csv", "path,credit\n,Smith\n", "lists no images"),
        ("a.csv", "path,Path\na,b\n", "two columns"),
        ("a.csv", CANONICAL_CSV.encode("cp1252"), "line 2: not UTF-8"),
        ("a.csv", "path\n", "lists no images"),
        ("a.jsonl", '{"path": "a"}\n{oops', "line 2"),
        ("a.parquet", b"junk", "Parquet"),
        ("a.xlsx", b"PK", "Save it as CSV"),
    ],
)
def test_an_ambiguous_list_is_refused_with_the_cause(read_list_file, name, content, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        read_list_file(name, content)


def test_origins_contain_no_password_token_or_absolute_path(read_list_file, tmp_path):
    url = "https://me:hunter2@example.org/a.jpg?w=9&X-Amz-Signature=abc&sig=def"
    origins = [provenance.origin for *_, provenance in read_list_file("a.txt", f"{url}\n{tmp_path}/photos/a b.jpg")]
    assert origins == ["https://example.org/a.jpg?w=9&X-Amz-Signature=redacted&sig=redacted", "a b.jpg"]


def test_a_directory_walk_is_recursive_and_skips_symlink_cycles_and_stores(tmp_path):
    expected = ["a/x.JPG", "b/x.JPG", "b/写真 v1.2.jpeg", "no extension"]
    for name in [*expected, "a/._x.JPG", ".DS_Store", "Thumbs.db", "s/inshuman-store.json", "s/records/x.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert [item.name for item in list_inputs(tmp_path)] == expected


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such names")
def test_a_file_with_a_non_utf8_name_is_read_and_reported(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.jpg")).write_bytes(b"data")
    (item,) = list_inputs(tmp_path)
    assert item.provenance.origin == "caf?.jpg"
    assert item.location.read_bytes(IngestSettings()) == b"data"


@pytest.mark.parametrize("layout", ["files", "webdataset", "parquet"])
def test_img2dataset_output_lists_successful_downloads_with_their_urls(tmp_path, layout):
    rows = [
        {"key": f"00000000{index}", "url": f"https://example.org/{index}", "status": "success", "license": "CC0"}
        for index in (0, 1)
    ]
    failed = {"key": "000000002", "url": "https://example.org/2", "status": "failed_to_download", "license": None}
    members = {}
    for row in rows:
        members |= {f"{row['key']}.jpg": row["key"].encode(), f"{row['key']}.txt": b"a caption"}
        members[f"{row['key']}.json"] = json.dumps(row).encode()
    if layout == "files":
        (tmp_path / "00000").mkdir()
        for name, data in members.items():
            (tmp_path / "00000" / name).write_bytes(data)
    elif layout == "webdataset":
        with tarfile.open(tmp_path / "00000.tar", "w") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        rows = [row | {"jpg": row["key"].encode()} for row in rows]
    (tmp_path / "00000.parquet").write_bytes(encode_parquet([*rows, failed]))
    (tmp_path / "00000_stats.json").write_text("{}")

    actual = [
        (item.provenance.origin, item.provenance.licence, item.location.read_bytes(IngestSettings()))
        for item in list_inputs(tmp_path)
    ]
    assert actual == [(row["url"], "CC0", row["key"].encode()) for row in rows]
