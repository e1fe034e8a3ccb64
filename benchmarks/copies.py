"""Recall, false matches and cost of `forget`'s copy detection: python benchmarks/copies.py DIRECTORY... CLIP..."""

import sys
import time
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np

from inshuman.schemas.records import Removal
from inshuman.schemas.vision import Pixels
from inshuman.tasks.forget.photo_search import Query, make_query
from inshuman.tasks.forget.removals import RemovalIndex, make_removal
from inshuman.vision.copy_detection import unpack_signs
from inshuman.vision.operations import limit_size
from inshuman.vision.perceptual_hashes import NearDuplicateIndex

FRAME_COUNT = 30
RNG = np.random.default_rng(1)


def read_images(path: Path) -> list[Pixels]:
    if path.is_dir():
        images = [cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in sorted(path.rglob("*.*"))]
        return [limit_size(image, 640) for image in images if image is not None]
    capture = cv2.VideoCapture(str(path))
    frames = []
    for index in np.linspace(0, capture.get(cv2.CAP_PROP_FRAME_COUNT) - 1, FRAME_COUNT).round():
        capture.set(cv2.CAP_PROP_POS_FRAMES, index)
        frames.append(limit_size(cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB), 640))
    return frames


def make_copy(image: Pixels, max_crop: float, is_mirrored: bool) -> Pixels:
    """Crop each edge by a random fraction up to `max_crop`, scale to 70% and compress at JPEG quality 70.

    `image` is (H, W, 3) uint8, 0 to 255.
    """
    height, width = image.shape[:2]
    top, bottom, left, right = (RNG.uniform(0, max_crop, 4) * [height, height, width, width]).astype(int)
    cropped = image[top : height - bottom, left : width - right][:, :: -1 if is_mirrored else 1]
    scaled = cv2.resize(cropped, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", scaled, [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def is_deleted(removed: Query, stored: Query) -> bool:
    signs = unpack_signs([Query(stored.metadata, None).best_image.center_fingerprint])
    return len(removed.best_image.find_candidates(signs)) > 0 and removed.best_image.is_copy_of(stored.best_image)


def is_skipped(removed: list[Query], candidate: Query) -> bool:
    signs = unpack_signs([query.best_image.center_fingerprint for query in removed])
    removals = RemovalIndex([make_removal(removed, person_ids=[])])
    return removals.has_photo(candidate.metadata.thumbnail) or candidate.best_image.contains_any(signs)


def is_duplicate(first: Query, second: Query) -> bool:
    index = NearDuplicateIndex[bool]()
    index.add(first.metadata.thumbnail, True)
    return bool(index.find_duplicate(second.metadata.thumbnail))


def main() -> None:
    paths = list(map(Path, sys.argv[1:]))
    images = [image for path in paths if path.is_dir() for image in read_images(path)]
    queries = list(map(make_query, images))
    for max_crop, is_mirrored in ((0, True), (0.1, False), (0.1, True), (0.2, False)):
        copies = [make_query(make_copy(image, max_crop, is_mirrored)) for image in images]
        deleted_count = sum(map(is_deleted, queries, copies, strict=True))
        skipped_count = sum(is_skipped([query], copy) for query, copy in zip(queries, copies, strict=True))
        print(f"{max_crop=} {is_mirrored=}: {deleted_count=} {skipped_count=} of {len(images)}")
    deleted_count = sum(is_deleted(*pair) for pair in permutations(queries, 2))
    skipped_count = sum(is_skipped([other for other in queries if other is not query], query) for query in queries)
    print(f"different photos: {deleted_count=} {skipped_count=}")

    for path in (path for path in paths if path.is_file()):
        frames = map(make_query, read_images(path))
        pairs = [pair for pair in permutations(frames, 2) if not is_duplicate(*pair)]
        deleted_count = sum(is_deleted(*pair) for pair in pairs)
        skipped_count = sum(is_skipped([first], second) for first, second in pairs)
        print(f"{path.name}: {deleted_count=} {skipped_count=} of {len(pairs)} pairs of frames that are not duplicates")

    for count in (10, 1000, 10000):
        hashes = [RNG.bytes(15) for _ in range(count)]
        removals = RemovalIndex(
            [Removal(id="", person_ids=[], photos=[], fingerprints=hashes, center_fingerprints=hashes)]
        )
        start_time = time.process_time()
        for image, query in zip(images, queries, strict=True):
            removals.has_photo(query.metadata.thumbnail)
            removals.has_cropped_photo(image)
        print(f"{count} removed photos: {1000 * (time.process_time() - start_time) / len(images):.1f} ms per input")


if __name__ == "__main__":
    main()
