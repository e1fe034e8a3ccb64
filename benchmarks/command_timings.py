"""The child process of commands.py. It uses only the public interface, so that it also runs on older checkouts.

python benchmarks/command_timings.py PEOPLE SCENES LARGE_STORE OUT
"""

import csv
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import inshuman

COMMAND = [sys.executable, "-c", "from inshuman.cli.main import main; main()"]
FUNCTION_NAMES = {"decisions": "export_decisions", "import": "import_triplets"}


def time_call(function: Callable[[], Any]) -> str:
    start_time = time.perf_counter()
    try:
        function()
    except subprocess.CalledProcessError, inshuman.InshumanError:
        return "failed"
    return f"{time.perf_counter() - start_time:.2f}"


def time_command(*arguments: Any) -> str:
    return time_call(partial(subprocess.run, [*COMMAND, *map(str, arguments)], check=True, capture_output=True))


class Timings:
    def __init__(self, output_directory: Path) -> None:
        output_directory.mkdir(parents=True)
        self._paths = (output_directory / str(index) for index in count())
        self.results: dict[str, str] = {}

    def make_path(self, suffix: str = "") -> Path:
        return next(self._paths).with_suffix(suffix)

    def measure(self, label: str, name: str, *arguments: Any, **options: Any) -> None:
        """Time command `name` and its function, if this checkout has them. A callable option gives a new path."""

        def resolve_options() -> dict[str, Any]:
            return {key: value() if callable(value) else value for key, value in options.items()}

        if function := getattr(inshuman, FUNCTION_NAMES.get(name, name), None):
            flags = [f"--{key}={value}" for key, value in resolve_options().items()]
            command_seconds = time_command(name, *arguments, *flags)
            function_seconds = time_call(partial(function, *arguments, **resolve_options()))
            self.results[f"{name}, {label}"] = f"{command_seconds} ({function_seconds})"


def measure_store_commands(timings: Timings, label: str, store: Path) -> None:
    rows = list(islice(inshuman.open_dataset(store), 9))
    origins = sorted({row["person_origin"] for row in rows})
    for name in ("versions", "status", "verify", "publish", "repair"):
        timings.measure(label, name, store=store)
    timings.measure(label, "explain", rows[0]["pair_id"], store=store)
    for name in ("export", "decisions"):
        timings.measure(label, name, store=store, out=timings.make_path)
    for name in filter(partial(hasattr, inshuman), ("exclude", "include")):
        timings.results[f"{name}, {label}"] = time_command(
            name, f"--generator={rows[0]['generator']}", f"--store={store}"
        )
    decisions_file = timings.make_path(".csv")
    decisions_file.write_text(f"pair_id,decision,reason\n{rows[0]['pair_id']},rejected,other\n")
    calls = {
        "open_dataset": lambda: next(iter(inshuman.open_dataset(store))),  # before its only pair may be rejected
        "import_decisions": partial(inshuman.import_decisions, decisions_file, store=store),
        "publish a decision": partial(inshuman.publish, store=store),
    }
    timings.results |= {f"{name}, {label}": f"({time_call(call)})" for name, call in calls.items()}
    timings.measure(label, "diff", "v1", "v2", store=store)
    if hasattr(inshuman, "gc"):
        timings.results[f"gc, {label}"] = time_command("gc", "--keep=1", "--yes", f"--store={store}")
    timings.results[f"forget, {label}"] = time_command("forget", origins[0], "--yes", f"--store={store}")


def measure_image_commands(timings: Timings, people: list[Path], scenes: list[Path]) -> None:
    make_image_path = partial(timings.make_path, ".png")
    cutout = {"generator": "cutout", "preset": "lite"}
    triplets = [(person, scene, make_image_path()) for person, scene in zip(people, scenes, strict=True)]
    for triplet in triplets:
        inshuman.insert(*triplet, **cutout)
    timings.measure("1 photo", "insert", people[0], scenes[0], out=make_image_path, **cutout)
    timings.measure("1 photo", "erase", people[0], out=timings.make_path, preset="lite")
    cases_files = {case_count: timings.make_path(".csv") for case_count in (1, len(triplets))}
    for case_count, cases_file in cases_files.items():
        with cases_file.open("w", newline="") as file:
            csv.writer(file).writerows([("source", "background", "output"), *triplets[:case_count]])
        timings.measure(f"table of {case_count}", "check", cases_file, preset="lite")
    inshuman.evaluate(cases_files[1], out=timings.make_path(), preset="lite")  # loads the scorers
    timings.measure("table of 1", "evaluate", cases_files[1], out=timings.make_path, preset="lite")
    timings.measure("table of 1", "import", cases_files[1], store=timings.make_path, preset="lite")


def main(people_directory: Path, scenes_directory: Path, large_store: Path, output_directory: Path) -> None:
    timings = Timings(output_directory)
    small_store = timings.make_path()
    timings.results["--help"] = time_command("--help")
    timings.results["demo"] = time_command("demo", f"--store={small_store}")
    measure_store_commands(timings, "small store", small_store)
    measure_store_commands(timings, "large store", large_store)
    measure_image_commands(timings, sorted(people_directory.iterdir()), sorted(scenes_directory.iterdir()))
    print(json.dumps(timings.results))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
