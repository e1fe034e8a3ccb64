"""What a small change costs in a large store. The networks and the generator are stand-ins, and photos are 64 px.

    python benchmarks/growth.py OUT PAIRS

The store stays in OUT, and is reused by the next run. Each step is a new process, whose imports are included.
"""

import gc
import json
import os
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import inshuman
from inshuman.schemas.allocation import pause_garbage_collection

NEW_PHOTO_COUNT = 10
DECISION_COUNT = 100


def run_build(directory: Path, **options: object) -> None:
    with pause_garbage_collection():  # as `inshuman.build` does for the same imports
        import_module("inshuman.flows.build")
        from stand_ins import OPTIONS, use_stand_ins

    with use_stand_ins():
        result = inshuman.build(
            directory / "people", directory / "scenes", store=directory / "store", **OPTIONS | options
        )
    print(f"  {result.version}, {result.calls} calls, flipped {result.flipped}, accepted {result.accepted}")


def add_photos(directory: Path) -> None:
    from stand_ins import write_photo

    first_number = 10**6 + len(list(directory.glob("people/1??????.png")))
    for number in range(first_number, first_number + NEW_PHOTO_COUNT):
        write_photo(directory / "people", number)


def add_decisions(directory: Path) -> None:
    from inshuman.schemas.decisions import Decision, PairSnapshot
    from inshuman.storage.decisions import DecisionLog
    from inshuman.storage.store import Store
    from inshuman.storage.versions import read_latest_version

    store = Store(directory / "store")
    log = DecisionLog(store)
    pairs = read_latest_version(store).pairs
    undecided_ids = sorted(pairs.pair_ids - {decision.pair_id for decision in log.entries})
    for pair in pairs.select(undecided_ids[:: len(undecided_ids) // DECISION_COUNT][:DECISION_COUNT]):
        snapshot = PairSnapshot.from_row(pair.pair_id, pair.path, pair.image_sha256)
        fields = {"verdict": "rejected", "reason": "pose", "curator": "benchmark", "action": uuid.uuid4().hex}
        log.append([Decision(**snapshot._asdict(), **fields, at=datetime.now(UTC), recorded=datetime.now(UTC))])


def write_store(directory: Path, pair_count: str) -> None:
    from large_store import write_large_store

    write_large_store(directory, int(pair_count))


STEPS = {
    "write the store": write_store,
    "add photos": add_photos,
    "add decisions": add_decisions,
    "build": run_build,
    "threshold": lambda directory, value: run_build(directory, gates={"identity": float(value)}),
    "publish": lambda directory: print(f"  {len(inshuman.publish(store=directory / 'store').rejudged)} re-judged"),
}


def list_files(store: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and modification time of each file outside the cache."""
    directories = [path for path in store.iterdir() if path.is_dir() and path.name != "cache"]
    paths = (root / name for directory in directories for root, _, names in directory.walk() for name in names)
    return {path: (status.st_size, status.st_mtime_ns) for path in paths for status in [path.stat()]}


def run_step(*arguments: object) -> str:
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, __file__, "--step", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return f"{cpu_seconds:.1f} s of CPU, {time.perf_counter() - start_time:.1f} s in all, {usage.ru_maxrss // 1024} MB"


def measure_step(label: str, step: str, directory: Path, *arguments: object) -> None:
    before = list_files(directory / "store")
    cost = run_step(step, directory, *arguments)
    written = {
        path: size
        for path, (size, mtime) in list_files(directory / "store").items()
        if before.get(path) != (size, mtime)
    }
    sheet_bytes = sum(written.pop(path) for path in list(written) if path.parent.name == "contact-sheets")
    store_bytes = sum(size for size, _ in before.values())
    fractions = f"{sum(written.values()) / store_bytes:.3%} of the store, a sheet of {sheet_bytes / store_bytes:.3%}"
    image_count = sum(path.read_bytes().count(b"\x89PNG") for path in written)
    print(f"{label}: {cost}; wrote {fractions}, and {image_count} images", flush=True)


def main(directory: Path, pair_count: int) -> None:
    if not (directory / "store").exists():
        print(f"writing the store: {run_step('write the store', directory, pair_count)}", flush=True)
        run_step("build", directory)  # it draws the contact sheet
    measure_step("unchanged build", "build", directory)
    run_step("add photos", directory)
    measure_step(f"{NEW_PHOTO_COUNT} new photos", "build", directory)
    run_step("add decisions", directory)
    measure_step(f"{DECISION_COUNT} decisions", "publish", directory)
    latest_manifest = max(directory.glob("store/versions/*"), key=lambda path: int(path.stem[1:]))
    threshold = json.loads(latest_manifest.read_text())["settings"]["gates"]["identity"]
    measure_step("a new threshold", "threshold", directory, 0.53 if threshold == 0.51 else 0.51)


if __name__ == "__main__":
    if sys.argv[1] == "--step":
        STEPS[sys.argv[2]](Path(sys.argv[3]), *sys.argv[4:])
        gc.freeze()  # as the command line does, so that the exit collects nothing
    else:
        main(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
