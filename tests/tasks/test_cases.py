"""Parsing and validation of CASES.csv, through `check` and `evaluate`."""

import pytest
from support.cases import make_good_triplet, write_cases

from inshuman.tasks.check.cases import read_cases

HEADINGS = "source,background,output"
ROW = "a source.png,a scene.png,a.png"


@pytest.fixture
def table(tmp_path):
    return write_cases(tmp_path / "cases", {"a": make_good_triplet()})


@pytest.mark.parametrize("command", ["check", "evaluate"])
def test_an_invalid_row_is_reported_and_the_other_rows_are_scored(cli, table, command):
    table.with_name("notes.png").write_text("not an image")
    rows = [ROW.replace(",a.png", ",missing.png"), "a source.png,a scene.png", ROW, ROW.replace("a scene", "notes")]
    table.write_text("\n".join([HEADINGS, *rows]))
    table.with_name("quick.yaml").write_text("preset: lite\nmodels: {clip: none, lpips: none}")
    result = cli(command, table, "--json", config=table.with_name("quick.yaml"))
    missing, incomplete, valid, undecodable = result.json["cases"]
    assert result.status == 0
    assert valid["accepted"] is True
    assert valid["failed"] == []
    assert valid["output"] == "a.png"
    assert missing["error"].startswith("row 2: output missing.png")
    assert not missing["accepted"]
    assert incomplete["error"] == "row 3: the column output is empty"
    assert undecodable["error"].startswith("row 5: background notes.png: not an image")
    assert result.json.get("fr", 0) == 0


def test_check_prints_the_failure_reason_and_writes_no_files(cli, tmp_path):
    source, scene, _ = make_good_triplet()
    result = cli("check", write_cases(tmp_path / "cases", {"empty": (source, scene, scene)}), preset="lite")
    assert "Row 2, empty.png: rejected\n  person_count: The photo has 1 person; the composite has 0." in result.out
    assert [path.name for path in tmp_path.iterdir()] == ["cases"]


@pytest.mark.parametrize(
    ("text", "expected_status", "expected_message"),
    [
        ("source,output\na.png,a.png", 2, "row 1: there is no column named background"),
        (ROW, 2, "needs a row of headings"),
        (HEADINGS, 2, "no rows"),
        (f"{HEADINGS}\nx.png,y.png,z.png", 1, "row 2: source x.png"),
    ],
)
def test_a_table_without_a_valid_case_is_rejected(cli, tmp_path, text, expected_status, expected_message):
    table = tmp_path / "CASES.csv"
    table.write_text(text)
    result = cli("check", table, preset="lite")
    assert result.status == expected_status
    assert expected_message in result.err


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{HEADINGS}\r\n{ROW}\r\n",
        f"{HEADINGS}\n{ROW}".replace(",", ";"),
        f"My results\n\n Source , BACKGROUND , Output \n,,\n{ROW}\n\n",
        "output\tnote\tsource\tbackground\na.png\tfine\ta source.png\ta scene.png",
    ],
)
def test_table_format_variants_parse_to_the_same_case(tmp_path, text):
    (tmp_path / "CASES.csv").write_text(text, encoding="utf-8", newline="")
    (case,) = read_cases(tmp_path / "CASES.csv")
    assert (case.source, case.background, case.output) == tuple(ROW.split(","))
    assert case.error is None
