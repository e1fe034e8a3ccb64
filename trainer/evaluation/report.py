"""An evaluation report as one self-contained HTML file."""

import base64
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from ...schemas.cases import Evaluation, ScoredCase
from ...schemas.errors import InvalidInputError
from ...tasks.check.cases import COLUMNS
from ...tasks.generators.service import encode_upload
from ...tasks.ingest.lists import resolve_input
from ...tasks.ingest.reading import ImageReader
from .intervals import compute_paired_difference
from .metrics import FAILURE_GATES, INSHUMAN_METRICS, METRICS, TELEPORTRAITS_METRICS

WORST_CASE_COUNT = 12
THUMBNAIL_SIDE = 360


def render_report(runs: list[Evaluation], reader: ImageReader) -> str:
    """Render `runs`, comparing each with `runs[0]`."""

    def encode_thumbnail(run: Evaluation, case: ScoredCase, column: str) -> str | None:
        with suppress(InvalidInputError):  # an earlier run's files may have been deleted
            pixels = reader.read_pixels(resolve_input(getattr(case, column), Path(run.folder)), THUMBNAIL_SIDE)
            return f"data:image/jpeg;base64,{base64.b64encode(encode_upload(pixels)).decode()}"
        return None

    def find_matching_case(run: Evaluation, case: ScoredCase) -> ScoredCase | None:
        inputs = case.source_id, case.background_id
        matches = [other for other in run.cases if (other.source_id, other.background_id) == inputs]
        return case if case in matches else next(iter(matches), None)

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(Path(__file__).with_name("report.html.jinja").read_text("utf-8")).render(
        runs=runs,
        papers={"InsHuman": INSHUMAN_METRICS, "Teleportraits": TELEPORTRAITS_METRICS},
        metrics=METRICS,
        columns=COLUMNS,
        list_worst_cases=lambda run: sorted((case for case in run.cases if not case.error), key=_compute_sort_key)[
            :WORST_CASE_COUNT
        ],
        compute_difference=lambda run, name: compute_paired_difference(runs[0].cases, run.cases, name),
        encode_thumbnail=encode_thumbnail,
        find_matching_case=find_matching_case,
    )


def _compute_sort_key(case: ScoredCase) -> tuple[float, ...]:
    """Sort by most InsHuman failures, then most failed gates, then lowest similarity to the source."""
    failure_count = len([name for name in case.failed if name in FAILURE_GATES.values()])
    similarity = next((value for value in (case.ids, case.dino) if value is not None), 1)
    return -failure_count, -len(case.failed), similarity
