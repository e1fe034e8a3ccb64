"""Redaction of secrets in input names."""

import pytest

from inshuman.schemas.records import ImageMetadata
from inshuman.tasks.ingest.candidates import Candidate
from inshuman.tasks.ingest.sources import list_inputs


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (
            "https://h/a.jpg?jwt=x&hmac=y&pwd=1234&w=640",
            "https://h/a.jpg?jwt=redacted&hmac=redacted&pwd=redacted&w=640",
        ),
        ("https://h/a.jpg?w=hunter2&fm=webp", "https://h/a.jpg?w=redacted&fm=webp"),
        ("https://h/a.jpg?w=9;code=hunter2", "https://h/a.jpg?w=redacted"),
        ("https://h/a.jpg?hunter2&aHVudGVyMg==", "https://h/a.jpg?redacted&redacted"),
        ("https://h/a.jpg#access=hunter2", "https://h/a.jpg"),
        ("https://h/a;jsessionid=hunter2/b.jpg", "https://h/a;jsessionid=redacted/b.jpg"),
        ("https://h/a.jpg&code=hunter2", "https://h/a.jpg&code=redacted"),
        ("https://h/proxy/a.jpg%3Fcode%3Dhunter2", "https://h/proxy/a.jpg%3Fredacted"),
        ("https://me:hun/ter#2@h/a.jpg", "https://h/a.jpg"),
        ("ftp://me:hunter2@h/a.jpg", "ftp://h/a.jpg"),
        ("a.jpg?code=hunter2", "a.jpg?code=redacted"),
        ("https://h:8080/@me/R&D.jpg", "https://h:8080/@me/R&D.jpg"),
        ("who?;#1.jpg", "who?;#1.jpg"),
    ],
)
def test_a_name_keeps_only_allowed_parameter_values(location, expected, tmp_path):
    (tmp_path / "list.jsonl").write_text(f'"{location}"')
    assert [item.name for item in list_inputs(tmp_path / "list.jsonl")] == [expected]


def test_urls_that_differ_only_in_a_secret_keep_distinct_names_and_origins(tmp_path):
    (tmp_path / "list.txt").write_text("https://h/get?key=first\nhttps://h/get?key=second\n")
    inputs = list_inputs(tmp_path / "list.txt")
    assert [item.name for item in inputs] == [f"https://h/get?key=redacted (input {number})" for number in (1, 2)]
    for item, photo_id in zip(inputs, ("a1", "b2"), strict=True):
        candidate = Candidate(item, ImageMetadata(id=photo_id, size=(1, 1), thumbnail=b""))
        assert candidate.provenance.origin == f"https://h/get?key=redacted#{photo_id}"
