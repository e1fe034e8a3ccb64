"""An evaluation's output directory: evaluation.json and report.html."""

import re
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from ...schemas.cases import Evaluation
from ...schemas.errors import UsageError
from ...schemas.settings import Settings
from ...schemas.text import read_text
from ...tasks.ingest.reading import ImageReader
from .report import render_report

DEFAULT_DIRECTORY = "inshuman-evaluation"
RESULT_FILE = "evaluation.json"
REPORT_FILE = "report.html"


def choose_output_directory(output_path: Path | None, name: str) -> Path:
    """Return `output_path`, or a default for the run `name`. One whose report.html is someone else's is refused."""
    safe_name = re.sub(r"[^\w.-]+", "-", name).strip(".") or "run"
    directory = (output_path or Path(DEFAULT_DIRECTORY, safe_name)).absolute()
    if directory.is_file():
        raise UsageError(f"--out must be a directory, and {directory} is a file.")
    if (directory / REPORT_FILE).exists() and not (directory / RESULT_FILE).exists():
        raise UsageError(f"{directory / REPORT_FILE} is not from an evaluation. Name another directory with --out.")
    return directory


def read_evaluation(path: Path) -> Evaluation:
    try:
        return Evaluation.model_validate_json(read_text(path / RESULT_FILE if path.is_dir() else path))
    except ValidationError:
        message = f"--compare takes the {RESULT_FILE} of an earlier run, or its directory, and {path} is neither."
        raise UsageError(message) from None


def write_evaluation(result: Evaluation, earlier_runs: list[Evaluation], directory: Path, settings: Settings) -> None:
    """Write both files, and set `result.report`. The report shows `earlier_runs` beside `result`."""
    result.report = str(directory / REPORT_FILE)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / RESULT_FILE).write_text(result.model_dump_json(indent=2), encoding="utf-8")
    with closing(ImageReader(settings)) as reader:
        (directory / REPORT_FILE).write_text(render_report([*earlier_runs, result], reader), encoding="utf-8")
