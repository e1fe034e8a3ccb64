"""How many full-body photos give a pair on each path, and how long a build takes.

    python benchmarks/yields.py DATA OUT [--generator gemini] [--faults 0.3] [--collection coco]

The stores stay in OUT for inspection. `gemini` and `openai` run against the tests' fake servers.
"""

import argparse
import itertools
import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import copy_files, list_photos_by_role, photos, services

import inshuman
from inshuman.schemas.results import BuildResult

FAULTS = {
    "gemini": [
        *("per minute", "500", "503", "504", "time-out", "dropped", "blocked", "IMAGE_SAFETY", "NO_IMAGE"),
        *("text only", "drafts", "drafts only", "undecodable"),
    ],
    "openai": ["per minute", "retry after", "500", "time-out", "dropped", "blocked", "NO_IMAGE"],
}


def iterate_events(generator: str, fault_rate: float) -> Iterator[str]:
    """Yield the server's event for each request, cycling through the faults at exactly `fault_rate`."""
    faults = itertools.cycle(FAULTS[generator])
    for index in itertools.count():
        yield next(faults) if math.ceil((index + 1) * fault_rate) > math.ceil(index * fault_rate) else "ok"


def make_fake_server(generator: str, people_paths: list[Path], fault_rate: float) -> Any:
    images = [photos.analyze_image(photos.load_image(path)) for path in people_paths]
    people = [(image.pixels, image.get_person_mask(image.subjects)) for image in images]
    server_class = services.FakeGemini if generator == "gemini" else services.FakeOpenAi
    return server_class(people, iterate_events(generator, fault_rate))


def measure_build(options: dict[str, Any]) -> tuple[BuildResult, dict[str, Any]]:
    start_time = time.perf_counter()
    result = inshuman.build(**options)
    metrics: dict[str, Any] = {"seconds": round(time.perf_counter() - start_time, 2)}
    metrics |= result.model_dump(include={"accepted", "rejected", "calls", "spent_usd", "remaining_calls"})
    metrics["failed"] = {name: gate.failed for name, gate in result.gates.items() if gate.failed}
    return result, metrics


def measure_collection(arguments: argparse.Namespace, collection: str) -> dict[str, Any]:
    paths_by_role = list_photos_by_role(arguments.data, collection)
    people_paths = paths_by_role["full_body"]
    directory = arguments.out / collection
    options = {
        "people": copy_files(people_paths, directory / "people"),
        "scenes": copy_files(paths_by_role["scene"], directory / "scenes"),
        "store": directory / arguments.generator,
        "preset": "lite",
        "generator": arguments.generator,
    }
    if arguments.generator == "cutout":
        _, metrics = measure_build(options)
        _, rebuild_metrics = measure_build(options)
        metrics["rebuild_seconds"] = rebuild_metrics["seconds"]
    else:
        with make_fake_server(arguments.generator, people_paths, arguments.faults) as server:
            options |= {"budget": 50, "endpoint": server.url, "service": {"timeout_seconds": 2.5}}
            if arguments.generator == "openai":
                options |= {"endpoint": f"{server.url}/v1", "price": 0.134}
            result, metrics = measure_build(options)
        metrics["billed_usd"] = round(server.billed, 4)
        metrics["violations"] = server.violations
        metrics["replies"] = Counter(event for event, _ in server.events)
        metrics["lost"] = Counter(match.reason for match in result.lost)
    return {"photos": len(people_paths)} | metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--generator", default="cutout", choices=["cutout", *FAULTS])
    parser.add_argument("--faults", type=float, default=0)
    parser.add_argument("--collection", choices=["coco", "hires"])
    arguments = parser.parse_args()
    for collection in [arguments.collection] if arguments.collection else ["coco", "hires"]:
        print(collection, json.dumps(measure_collection(arguments, collection)), flush=True)


if __name__ == "__main__":
    main()
