"""Times `inshuman build --preset lite --generator cutout`, as whole commands.

    python benchmarks/builds.py DATA OUT [--beside OLDER_CHECKOUT] [coco] [hires] [prefect] [ray]

`coco` and `hires`, the default, are a first and an unchanged build of 640 px and of large photos. `prefect` compares
two builds with every analysis cached, because the time of a first build varies by more than Prefect's overhead.
"""

import argparse
import json
import resource
import shutil
import time
from pathlib import Path

from checkouts import CURRENT_CHECKOUT, list_checkouts, read_output, run_python, start_python, time_interleaved
from common import COMMAND, copy_files, list_photos_by_role

PHOTO_COUNTS = {"coco": (34, 32), "hires": (10, 10)}
"""Of people photos and scenes."""

type Inputs = tuple[Path, Path]


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def list_build_arguments(inputs: Inputs, store: Path) -> list[str]:
    """`inputs` is the people directory and the scenes directory."""
    flags = [f"--people={inputs[0]}", f"--scenes={inputs[1]}", f"--store={store}", "--json"]
    return ["-c", COMMAND, "build", "--generator=cutout", "--preset=lite", *flags]


def print_metrics(label: str, output: str, **seconds: float) -> None:
    result = json.loads(output)
    counts = {key: result[key] for key in ("people", "scenes", "calls", "accepted")}
    print(label, {name: round(value, 1) for name, value in seconds.items()} | counts, flush=True)


def measure_build(
    label: str, inputs: Inputs, store: Path, *flags: str, checkout: Path = CURRENT_CHECKOUT, **environment: str
) -> None:
    start_time = time.perf_counter()
    start_cpu_seconds = get_child_cpu_seconds()
    output = run_python(checkout, *list_build_arguments(inputs, store), *flags, **environment)
    cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
    print_metrics(label, output, seconds=time.perf_counter() - start_time, cpu_seconds=cpu_seconds)


def copy_inputs(data_directory: Path, collection: str, output_directory: Path) -> Inputs:
    paths_by_role = list_photos_by_role(data_directory, collection)
    person_count, scene_count = PHOTO_COUNTS[collection]
    return (
        copy_files(paths_by_role["full_body"][:person_count], output_directory / "people"),
        copy_files(paths_by_role["scene"][:scene_count], output_directory / "scenes"),
    )


def compare_checkouts(mode: str, inputs: Inputs, directory: Path, checkouts: dict[str, Path]) -> None:
    processes = {
        label: start_python(checkout, *list_build_arguments(inputs, directory / label))
        for label, checkout in checkouts.items()
    }
    seconds = time_interleaved(processes)
    for label, checkout in checkouts.items():
        print_metrics(f"{mode}, {label}, first", read_output(processes[label]), seconds=seconds[label])
        measure_build(f"{mode}, {label}, unchanged", inputs, directory / label, checkout=checkout)
    if "older" in seconds:
        print(f"{mode}: a first build is {seconds['older'] / seconds['current']:.2f} times as fast", flush=True)


def copy_cache(store: Path, new_name: str) -> Path:
    """Return a new store beside `store` that has only its cache."""
    new_store = store.with_name(new_name)
    shutil.copytree(store / "cache", new_store / "cache")
    shutil.copy(store / "inshuman-store.json", new_store)
    return new_store


def measure_prefect(inputs: Inputs, directory: Path) -> None:
    from support.orchestration import start_prefect_server

    store = directory / "first"
    with start_prefect_server() as client:
        environment = {"PREFECT_API_URL": str(client.base_url)}
        measure_build("first, on a server", inputs, store, **environment)
        measure_build("unchanged, on a server", inputs, store, **environment)
        measure_build("all cached, on a server", inputs, copy_cache(store, "cached-on-server"), **environment)
    measure_build("all cached", inputs, copy_cache(store, "cached"))


def measure_ray(inputs: Inputs, directory: Path) -> None:
    from support.cluster import CREDENTIALS, start_two_nodes

    measure_build("large photos", inputs, directory / "local")
    with start_two_nodes() as cluster:
        measure_build("large photos, on Ray", inputs, directory / "ray", f"--ray={cluster.address}", **CREDENTIALS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("modes", nargs="*", choices=[*PHOTO_COUNTS, "prefect", "ray"])
    parser.add_argument("--beside", type=Path)
    options = parser.parse_intermixed_args()
    for mode in options.modes or PHOTO_COUNTS:
        directory = options.out / mode
        directory.mkdir(parents=True)
        inputs = copy_inputs(options.data, "hires" if mode in ("hires", "ray") else "coco", directory)
        if mode == "prefect":
            measure_prefect(inputs, directory)
        elif mode == "ray":
            measure_ray(inputs, directory)
        else:
            compare_checkouts(mode, inputs, directory, list_checkouts(options.beside))


if __name__ == "__main__":
    main()
