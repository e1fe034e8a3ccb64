"""How many usable photos give a background that `erasure` accepts with `lite`, and contact sheets to inspect them.

    python benchmarks/backgrounds.py DATA OUT [--half reporting] [--threshold 0.4] [--damaged NAME...]

The SHA-256 of a file's name assigns it to a half. Tune on `tuning` only. `--damaged` takes the names of the backgrounds
in which the sheets show damage or a trace, and adds their rate. OUT holds the sheets and a cache.
"""

import argparse
import itertools
from hashlib import sha256
from pathlib import Path

import numpy as np
from common import list_photos_by_role, photos
from PIL import Image, ImageDraw, ImageOps
from scipy.stats import binomtest

from inshuman.models.presets import Models
from inshuman.schemas.errors import InvalidInputError
from inshuman.schemas.settings import Settings, Thresholds
from inshuman.schemas.vision import Box
from inshuman.storage.cache import Cache
from inshuman.tasks.erase import get_inpainting_mask
from inshuman.tasks.erase.stage import get_erased_background, get_erasure_result
from inshuman.tasks.screen.checks import check_dimensions, screen_image
from inshuman.vision.analyzed_image import AnalyzedImage
from inshuman.vision.borders import trim_borders
from inshuman.vision.operations import limit_size

HALVES = ("tuning", "reporting")
CELL_SIZE = 380, 400
PAIRS_PER_SHEET = 4


def get_half(path: Path) -> str:
    return HALVES[sha256(path.name.encode()).digest()[0] % 2]


def list_people_photos(data_directory: Path) -> list[Path]:
    return sorted(
        path
        for collection in ("coco", "hires")
        for role, paths in list_photos_by_role(data_directory, collection).items()
        if role not in ("scene", "not_scene")
        for path in paths
    )


def is_usable(photo: AnalyzedImage, settings: Settings) -> bool:
    try:
        check_dimensions(photo.size, settings.screening)
    except InvalidInputError:
        return False
    return screen_image(photo, "person", settings.screening).code is None


def draw_pair(photo: AnalyzedImage, caption: str) -> Image.Image:
    """Return the target and the background side by side, cropped to the surroundings of the hole."""
    extent = Box.from_mask(get_inpainting_mask(photo, photo.subjects))
    window = extent.expand(0.12 * max(extent.width, extent.height)).slices
    cells = [
        ImageOps.pad(Image.fromarray(image.pixels[window]), CELL_SIZE)
        for image in (photo, get_erased_background(photo))
    ]
    pair = Image.fromarray(np.hstack(cells))
    ImageDraw.Draw(pair).text((4, 2), caption, "yellow", font_size=15, stroke_width=2, stroke_fill="black")
    return pair


def write_sheets(pairs: list[Image.Image], output_directory: Path, prefix: str) -> None:
    for old_sheet in output_directory.glob(f"{prefix}-*.png"):
        old_sheet.unlink()
    for sheet_index, batch in enumerate(itertools.batched(pairs, PAIRS_PER_SHEET, strict=False)):
        width, height = batch[0].size
        sheet = Image.new("RGB", (2 * width, PAIRS_PER_SHEET // 2 * height))
        for index, pair in enumerate(batch):
            sheet.paste(pair, (index % 2 * width, index // 2 * height))
        sheet.save(output_directory / f"{prefix}-{sheet_index}.png", compress_level=1)


def format_rate(count: int, total: int) -> str:
    if not total:
        return "0 of 0"
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count} of {total}, {count / total:.0%} ({low:.0%} to {high:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--threshold", type=float, default=Thresholds().erasure)
    parser.add_argument("--damaged", nargs="*")
    arguments = parser.parse_args()
    settings = Settings(preset="lite")
    models, cache = Models(settings), Cache(arguments.out / "cache")

    statuses: dict[Path, str] = {}
    pairs: dict[str, list[Image.Image]] = {}
    for path in list_people_photos(arguments.data):
        if arguments.half not in (None, get_half(path)):
            continue
        pixels = trim_borders(limit_size(photos.load_image(path), settings.ingest.max_side))
        photo = AnalyzedImage.from_pixels(pixels, models, cache)
        if is_usable(photo, settings):
            result = get_erasure_result(photo, Thresholds(erasure=arguments.threshold))
            statuses[path] = result.status
            print(path.stem, get_half(path), result.status, result.score, result.reason, flush=True)
            pair = draw_pair(photo, f"{path.stem} {result.score}")
            pairs.setdefault(f"{get_half(path)}-{result.status}", []).append(pair)
    for prefix, images in pairs.items():
        write_sheets(images, arguments.out, prefix)

    for name in [arguments.half] if arguments.half else [*HALVES, "all"]:
        usable = [path for path in statuses if name in ("all", get_half(path))]
        accepted = [path.stem for path in usable if statuses[path] == "pass"]
        print(f"{name}: accepted {format_rate(len(accepted), len(usable))}")
        if arguments.damaged is not None:
            print(f"{name}: damaged {format_rate(len(set(accepted) & set(arguments.damaged)), len(accepted))}")


if __name__ == "__main__":
    main()
