"""Calls per second with 5 s of latency and --concurrency 16, against the ideal 3.2.

    python benchmarks/throughput.py

Two cores cannot score that many composites, so the first measurement omits scoring; requests are still encoded, and
replies saved, checked and settled. The second measurement includes scoring.
"""

import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

from common import photos, services

import inshuman
from inshuman.schemas.pairs import Pair
from inshuman.schemas.records import Call

LATENCY_SECONDS = 5
CONCURRENCY = 16
PERSON_COUNT = 10
SCENE_COUNT = 16


class ConstantGemini(services.FakeGemini):
    """Encodes a single reply and repeats it, since it shares the CPU with the build."""

    def render_image(self, event: str, image_request: Any, person: int) -> Any:
        return None

    def make_reply(self, event: str, image: Any) -> Any:
        return self._reply

    @cached_property
    def _reply(self) -> Any:
        image, _ = photos.paste_person(photos.draw_street(0, (1200, 896)), photos.get_sample_people()[0])
        return super().make_reply("ok", image)


def skip_scoring(calls: Sequence[Call], *_: Any) -> list[list[Pair]]:
    return [[] for _ in calls]


def measure_throughput(directory: Path, people: list, has_scoring: bool) -> None:
    server_class = services.FakeGemini if has_scoring else ConstantGemini
    scoring_patch = nullcontext() if has_scoring else patch("inshuman.tasks.pairs.streaming.score_batch", skip_scoring)
    with server_class(people, latency=LATENCY_SECONDS) as server, scoring_patch:
        inshuman.build(
            directory / "people",
            directory / "scenes",
            store=directory / ("scored" if has_scoring else "unscored"),
            preset="lite",
            generator="gemini",
            endpoint=server.url,
            budget=100,
            concurrency=CONCURRENCY,
            scenes_per_person=SCENE_COUNT,
            test_fraction=0,
            service={"max_failures_in_a_row": 1000},
        )
    seconds = max(bill.ended for bill in server.bills) - min(bill.started for bill in server.bills)
    rate = len(server.bills) / seconds
    ideal_rate = CONCURRENCY / LATENCY_SECONDS
    print(f"{has_scoring=}: {len(server.bills)} calls, {rate:.2f} per second, {rate / ideal_rate:.0%} of the ideal")


def main(directory: Path) -> None:
    people = photos.write_inputs(directory, PERSON_COUNT, SCENE_COUNT)
    measure_throughput(directory, people, has_scoring=False)
    measure_throughput(directory, people, has_scoring=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
