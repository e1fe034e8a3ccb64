"""Images with extreme dimensions, through every command that takes images."""

import pytest
from PIL import Image
from support.cases import make_good_triplet, write_cases

import inshuman
from inshuman.schemas.reasons import SkipCode


@pytest.fixture(params=[(1, 30000), (30000, 1)])
def narrow_image(request, tmp_path):
    path = tmp_path / "narrow.png"
    Image.new("RGB", request.param).save(path)
    return path


@pytest.mark.parametrize("role", ["people", "scenes"])
def test_a_build_skips_the_image_and_keeps_the_others(options, narrow_image, tmp_path, role):
    (tmp_path / "list.txt").write_text("\n".join(map(str, [narrow_image, *options[role].iterdir()])))
    result = inshuman.build(**options | {role: tmp_path / "list.txt", "generator": "cutout", "dry_run": True})
    assert [skipped.reason.partition(":")[0] for skipped in result.skipped] == ["too narrow"]
    assert result.skipped[0].code == SkipCode.TOO_NARROW


@pytest.mark.parametrize(
    "command",
    [
        "erase narrow.png --out out --preset lite",
        "insert narrow.png narrow.png --generator cutout --preset lite",
        "check cases.csv --preset lite",
        "evaluate cases.csv --config config.yaml",
        "forget narrow.png --dry-run --store built",
    ],
)
def test_a_command_names_the_image_as_too_narrow(cli, built, narrow_image, tmp_path, command):
    (tmp_path / "cases.csv").write_text("source,background,output\nnarrow.png,narrow.png,narrow.png")
    (tmp_path / "config.yaml").write_text("preset: lite\nmodels: {clip: none, lpips: none, dino: none}")
    assert "narrow.png: too narrow" in cli(*command.split()).err


@pytest.mark.parametrize(("background_size", "output_size"), [((640, 480), (64, 1536)), ((64, 64), (640, 64))])
def test_an_output_too_narrow_for_lpips_is_refused(cli, tmp_path, background_size, output_size):
    table = write_cases(tmp_path, {"a": make_good_triplet()})
    Image.new("RGB", background_size).save(tmp_path / "a scene.png")
    Image.new("RGB", output_size).save(tmp_path / "a.png")
    assert "row 2: output a.png: too narrow" in cli("check", table, preset="lite").err


def test_erase_accepts_a_single_pixel(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "pixel.png")
    assert inshuman.erase(tmp_path / "pixel.png", tmp_path / "out", preset="lite").erased[0].people == 0
