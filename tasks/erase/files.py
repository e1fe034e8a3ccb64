"""`inshuman erase`: writes a mask and a background for each photo, at its original size."""

from collections import Counter
from contextlib import closing
from pathlib import Path, PurePosixPath

from ...models.presets import Models
from ...schemas.errors import InvalidInputError, NoUsableInputError
from ...schemas.hashing import compute_stable_hash
from ...schemas.results import ErasedPhoto, EraseResult, SkippedInput
from ...schemas.settings import Settings
from ...schemas.vision import Pixels, get_size
from ...storage.cache import Cache
from ...storage.png import encode_png
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import limit_size, resize_mask
from ...vision.people import select_person_boxes
from ..execution.executor import InferenceRequest, StageExecutor, raise_if_invalid
from ..ingest.inputs import File, Input
from ..ingest.reading import ImageReader
from ..ingest.sources import list_inputs
from . import inpaint_people

OUTPUT_SUFFIXES = (".mask.png", ".background.png")
CONFIDENCE_FACTOR = 0.82
"""Scales the detector's confidence threshold, so that partly occluded people in a crowd are erased too."""


def erase_files(photos: str | Path, output_directory: Path, settings: Settings, executor: StageExecutor) -> EraseResult:
    inputs = [item for item in dict.fromkeys(list_inputs(photos)) if not _is_output_file(item, output_directory)]
    models = Models(settings)

    def erase_original(item: Input, original: Pixels) -> tuple[int, bytes, bytes]:
        photo = AnalyzedImage("photo", lambda: limit_size(original, settings.ingest.max_side), models, Cache(None))
        (result,) = executor.run_inference(_erase_all_people, [InferenceRequest([photo], [original])])
        return raise_if_invalid(result)

    def erase_input(input_and_stem: tuple[Input, str]) -> ErasedPhoto | SkippedInput:
        item, stem = input_and_stem
        try:
            with reader.open_pixels(item, None) as original:
                person_count, mask_png, background_png = erase_original(item, original)
        except InvalidInputError as error:
            return SkippedInput(input=item.name, code=error.code, reason=str(error))
        output_directory.mkdir(parents=True, exist_ok=True)
        mask_path, background_path = (output_directory / f"{stem}{suffix}" for suffix in OUTPUT_SUFFIXES)
        mask_path.write_bytes(mask_png)
        background_path.write_bytes(background_png)
        return ErasedPhoto(input=item.name, mask=str(mask_path), background=str(background_path), people=person_count)

    executor.start_stage("Erasing", len(inputs))
    with closing(ImageReader(settings)) as reader:
        results = executor.map("Erasing", erase_input, list(zip(inputs, _make_unique_stems(inputs), strict=True)))
    skipped = [result for result in results if isinstance(result, SkippedInput)]
    if len(skipped) == len(results):
        raise NoUsableInputError("photo", skipped)
    return EraseResult(erased=[result for result in results if isinstance(result, ErasedPhoto)], skipped=skipped)


def _erase_all_people(photo: AnalyzedImage, original: Pixels) -> tuple[int, bytes, bytes]:
    """Return the person count, and the mask and background of `original`, (height, width, 3) uint8 RGB, as PNG."""
    people = select_person_boxes(photo.detections, CONFIDENCE_FACTOR * photo.confidence_threshold)
    mask = resize_mask(photo.get_person_mask(people), get_size(original)) > 0.5
    return len(people), encode_png(mask), encode_png(inpaint_people(photo, people, original))


def _is_output_file(item: Input, output_directory: Path) -> bool:
    location = item.location
    return (
        isinstance(location, File)
        and location.path.name.endswith(OUTPUT_SUFFIXES)
        and location.path.parent.resolve() == output_directory.resolve()
    )


def _make_unique_stems(inputs: list[Input]) -> list[str]:
    """Return each input's file stem, with a hash of its full name appended if the stem is not unique."""
    stems = [PurePosixPath(item.name.replace("\\", "/").partition("?")[0]).stem.encode()[:200] for item in inputs]
    stems = [stem.decode(errors="ignore") for stem in stems]
    stem_counts = Counter(map(str.casefold, stems))
    return [
        stem if stem_counts[stem.casefold()] == 1 else f"{stem}-{compute_stable_hash(item.name)[:6]}"
        for stem, item in zip(stems, inputs, strict=True)
    ]
