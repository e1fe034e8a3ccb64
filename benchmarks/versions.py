"""Peak memory of publish, verify, export and read as a store grows, and read speed against Hugging Face `datasets`.

    python benchmarks/versions.py DATA OUT [--only growth|reading] [--pairs N ...]

Each growth step runs in its own process, on 320 px images, which keeps 10,000 pairs to a few GB. The readers get
full-size images from the page cache, and decode all four of each pair.
"""

import argparse
import multiprocessing
import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import stage_photos
from stand_ins import make_gate_results
from support.synthetic_pairs import PROVENANCE, make_synthetic_pair

import inshuman
from inshuman.schemas.pairs import IMAGE_COLUMNS
from inshuman.schemas.settings import count_cores
from inshuman.storage.pair_table import PairTable
from inshuman.storage.store import Store
from inshuman.storage.versions import Version, publish_version

READING_PAIR_COUNT = 60


def publish_synthetic_pairs(data_directory: Path, store_directory: Path, pair_count: int, longest_side: int) -> None:
    rng = np.random.default_rng(0)
    pairs = PairTable()
    store = Store(store_directory)
    with store.lock_for_writing():
        hashes = stage_photos(data_directory, store, longest_side)
        for pair_index in range(pair_count):
            source_index, scene_index = rng.integers(len(hashes), size=2)
            source, _ = hashes[source_index]
            scene, mask = hashes[scene_index]
            pairs.put(make_synthetic_pair(pair_index, [source, scene, scene, mask], gates=make_gate_results(rng, 0)))
        publish_version(store, Version(), pairs, PROVENANCE)


def read_dataset(store: Path) -> None:
    for _ in inshuman.open_dataset(store, shuffle=True):
        pass


def measure_step(step: Callable[[], object]) -> str:
    start_time = time.perf_counter()
    step()
    seconds = time.perf_counter() - start_time
    peak_kilobytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return f"{seconds:.1f} s, {peak_kilobytes // 1024} MB"


def measure_growth(data_directory: Path, output_directory: Path, pair_counts: list[int]) -> None:
    store = output_directory / "store"
    export_directory = output_directory / "export"
    for pair_count in pair_counts:
        steps = {
            "publish": partial(publish_synthetic_pairs, data_directory, store, pair_count, 320),
            "verify": partial(inshuman.verify, store=store),
            "export parquet": partial(inshuman.export, export_directory, store=store),
            "export musubi": partial(inshuman.export, export_directory, store=store, format="musubi"),
            "read": partial(read_dataset, store),
        }
        for name, step in steps.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(f"{pair_count} pairs, {name}: {pool.submit(measure_step, step).result()}", flush=True)
            shutil.rmtree(export_directory, ignore_errors=True)
        shutil.rmtree(store)


def get_image_shapes(row: Any) -> list[tuple[int, ...]]:
    """Convert to arrays, as a trainer does. Only their shapes leave the worker, so that only reading is timed."""
    return [np.asarray(row[name]).shape for name in IMAGE_COLUMNS]


def measure_row_rate(rows: Iterable) -> float:
    start_time = time.perf_counter()
    row_count = sum(1 for _ in rows)
    assert row_count == READING_PAIR_COUNT
    return row_count / (time.perf_counter() - start_time)


def measure_reading(data_directory: Path, output_directory: Path) -> None:
    import datasets
    from torch.utils.data import DataLoader

    store = output_directory / "full-size"
    export_directory = output_directory / "full-size-export"
    publish_synthetic_pairs(data_directory, store, READING_PAIR_COUNT, 1536)
    inshuman.export(export_directory, store=store)
    cache_directory = str(output_directory / "cache")
    load_export = partial(datasets.load_dataset, str(export_directory), split="train", cache_dir=cache_directory)
    readers = {
        "inshuman": inshuman.open_dataset(store, arrays=True),
        "datasets, streaming": load_export(streaming=True),
        "datasets, after converting to Arrow": load_export(),
    }
    for worker_count in (0, count_cores()):
        loaders = [
            DataLoader(reader, batch_size=None, num_workers=worker_count, collate_fn=get_image_shapes)
            for reader in readers.values()
        ]
        rates_by_run = np.array([list(map(measure_row_rate, loaders)) for _ in range(2)])
        for name, rates in zip(readers, rates_by_run.T, strict=True):
            print(f"{worker_count} workers, {name}: {median(rates):.1f} pairs per second", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", choices=["growth", "reading"])
    parser.add_argument("--pairs", type=int, nargs="+", default=[1000, 10_000], help="the sizes for growth")
    arguments = parser.parse_args()
    if arguments.only != "reading":
        measure_growth(arguments.data, arguments.out, arguments.pairs)
    if arguments.only != "growth":
        measure_reading(arguments.data, arguments.out)


if __name__ == "__main__":
    main()
