"""Every public function. Each command is one call of one of them.

`options` are the keys of the config file, and take precedence over it. Each function imports what it needs when it is
called, so that none pays for another's libraries.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .schemas.allocation import pause_garbage_collection
from .schemas.cases import CheckResult, Evaluation
from .schemas.config import load_settings
from .schemas.decisions import DecisionsExportResult, ImportResult
from .schemas.errors import UsageError, ZeroYieldError
from .schemas.exclusions import ExclusionResult
from .schemas.inspection import Explanation, StatusResult
from .schemas.maintenance import GcResult, RepairResult
from .schemas.paths import parse_image_location, parse_local_path
from .schemas.progress import ConfirmCallback, ProgressCallback, ignore_progress, log_notice
from .schemas.recovery import AcceptLossResult
from .schemas.results import BuildResult, DiffResult, EraseResult, ExportResult, ForgetResult, VerifyResult, VersionList
from .schemas.settings import Settings, TrainingSettings
from .schemas.training import InsertResult, TrainResult
from .storage.store import DEFAULT_STORE, Store

if TYPE_CHECKING:
    from .storage.reader import Dataset

DEMO_STORE = "inshuman-demo"


def build(
    people: str | Path | None = None,
    scenes: str | Path | None = None,
    *,
    videos: str | Path | None = None,
    store: str | Path = DEFAULT_STORE,
    config: str | Path | None = None,
    dry_run: bool = False,
    confirm: ConfirmCallback = log_notice,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> BuildResult:
    """Make pairs from clips, or from people photos and scenes, and publish them as a version of `store`.

    With a Prefect server configured, this is a run of the `build` flow there. If the build would pay again for photos
    that have a composite, `confirm` gets a notice and can stop it.
    """
    with pause_garbage_collection():
        from .flows.build import build as build_flow
        from .flows.orchestration import Caller, run_flow
        from .flows.server import has_prefect_server

    settings = load_settings(config, **options)
    caller = Caller(progress, confirm, uses_prefect=not dry_run and has_prefect_server())
    if caller.uses_prefect and people is not None and settings.generator:
        _check_generator(settings, store)  # a mistyped command should not become a failed flow run
    try:
        locations = _to_text(people), _to_text(scenes), str(store)
        return run_flow(caller, build_flow, *locations, None, settings.dump_stated(), dry_run, _to_text(videos))
    except ZeroYieldError as error:  # the flow run is failed; the caller finds the reason in `fruitless`
        return error.result


def demo(
    *,
    store: str | Path = DEMO_STORE,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> BuildResult:
    """Run a whole build on sample photos, with no key and no GPU."""
    from .tasks.ingest.samples import write_sample_lists

    values = {"preset": "lite", "scenes_per_person": 2, "test_fraction": 0}
    values |= load_settings(config, **options).dump_stated()
    values |= {"generator": "cutout", "model": None, "lora": None, "endpoint": None, "batch": False}
    with tempfile.TemporaryDirectory() as directory:
        return build(*write_sample_lists(Path(directory)), store=store, progress=progress, **values)


def import_triplets(
    triplets: str | Path,
    *,
    generator: str | None = None,
    model: str | None = None,
    store: str | Path = DEFAULT_STORE,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> BuildResult:
    """Publish the composites of a TRIPLETS.csv, with their reverse twins. `generator` and `model` name their maker."""
    with pause_garbage_collection():
        from .flows.importing import import_triplets as import_flow
        from .flows.orchestration import Caller, run_flow
        from .flows.server import has_prefect_server

    values = load_settings(config, **options).dump_stated()
    caller = Caller(progress, uses_prefect=has_prefect_server())
    try:
        return run_flow(caller, import_flow, str(triplets), generator, model, str(store), None, values)
    except ZeroYieldError as error:
        return error.result


def erase(
    photos: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> EraseResult:
    """Write `<stem>.mask.png` and `<stem>.background.png` into `out` for each photo."""
    from .flows.executors import open_executor
    from .tasks.erase.files import erase_files

    settings = load_settings(config, **options)
    output_directory = parse_local_path(out, "--out")
    if output_directory.is_file():
        raise UsageError(f"--out must be a directory, and {out} is a file.")
    with open_executor(settings, progress) as executor:
        return erase_files(parse_image_location(photos, "PHOTOS"), output_directory, settings, executor)


def insert(
    source: str | Path,
    background: str | Path,
    out: str | Path | None = None,
    *,
    store: str | Path = DEFAULT_STORE,
    config: str | Path | None = None,
    **options: Any,
) -> InsertResult:
    """Put the people of `source` into `background`. `store` is used only for a paid generator's ledger."""
    from .tasks.insert import insert as insert_people

    locations = str(parse_image_location(source, "SOURCE")), str(parse_image_location(background, "BACKGROUND"))
    source_stem, background_stem = (Path(location.partition("?")[0]).stem for location in locations)
    output_file = parse_local_path(out or f"{source_stem}-in-{background_stem}.png", "--out")
    return insert_people(*locations, output_file, store, load_settings(config, **options))


def check(
    cases: str | Path,
    *,
    store: str | Path = DEFAULT_STORE,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> CheckResult:
    """Run the forward gates on each row of a CASES.csv. `store` is used only for a judge's ledger."""
    from .flows.executors import open_executor
    from .tasks.check import check_cases
    from .tasks.check.cases import open_case_scorer, read_cases

    settings = load_settings(config, **options)
    path = parse_local_path(cases, "CASES.csv")
    rows = read_cases(path)
    with open_case_scorer(settings, store) as scorer, open_executor(settings, progress) as executor:
        return check_cases(rows, path.parent, scorer, executor)


def evaluate(
    cases: str | Path | None = None,
    *,
    store: str | Path = DEFAULT_STORE,
    version: str | int | None = None,
    out: str | Path | None = None,
    name: str | None = None,
    compare: Sequence[str | Path] = (),
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Evaluation:
    """Measure the papers' metrics on a CASES.csv, or on a `generator` with a version's test inputs.

    Writes evaluation.json and report.html into `out`. The report shows the earlier runs in `compare` beside this one.
    """
    with pause_garbage_collection():
        from .flows.evaluate import evaluate as evaluate_flow
        from .flows.orchestration import Caller, run_flow
        from .flows.server import has_prefect_server

    values = load_settings(config, **options).dump_stated()
    if cases is not None and options.get("generator"):
        raise UsageError("Give a CASES.csv or a --generator, not both.")
    earlier_runs = [str(compare)] if isinstance(compare, str | Path) else list(map(str, compare))
    caller = Caller(progress, uses_prefect=has_prefect_server())
    locations = _to_text(cases), str(store), _to_text(version), _to_text(out)
    return run_flow(caller, evaluate_flow, *locations, name, earlier_runs, None, values)


def train(
    out: str | Path,
    *,
    store: str | Path = DEFAULT_STORE,
    version: str | int | None = None,
    evaluate: bool = False,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> TrainResult:
    """Train a LoRA on a version into `out`, or resume the run there. Keys of `training` may be given as `options`.

    With `evaluate`, the base and the tuned model are then compared on the version's test inputs.
    """
    from .flows.orchestration import Caller, run_flow
    from .flows.server import has_prefect_server
    from .flows.train import train as train_flow
    from .models.weights import find_local_model

    training = {name: options.pop(name) for name in TrainingSettings.model_fields if name in options}
    if training.get("model"):
        model = str(training["model"])
        path = parse_local_path(model, "--model")
        training["model"] = str(find_local_model(str(path) if "://" in model else model) or model)
    options["training"] = options.get("training", {}) | training
    values = load_settings(config, **options).dump_stated()
    caller = Caller(progress, uses_prefect="LOCAL_RANK" not in os.environ and has_prefect_server())
    return run_flow(caller, train_flow, str(out), str(store), _to_text(version), evaluate, None, values)


def open_dataset(
    store: str | Path = DEFAULT_STORE,
    version: str | int | None = None,
    split: str = "train",
    *,
    columns: Sequence[str] | None = None,
    arrays: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    drop_uneven: bool = False,
    batch_size: int = 1,
    size: int | tuple[int, int] | None = None,
) -> Dataset:
    """Open one split of a version, or of a Parquet export, as a PyTorch `IterableDataset` of decoded rows.

    With `size`, every image is an array of that (width, height), so a default `DataLoader` can stack the rows.
    """
    from .storage.reader import Dataset

    return Dataset(
        store, version, split, columns, arrays, shuffle, seed, rank, world_size, drop_uneven, batch_size, size
    )


def export(
    out: str | Path,
    *,
    store: str | Path = DEFAULT_STORE,
    version: str | int | None = None,
    format: str = "parquet",
    split: str | Sequence[str] | None = None,
    path: str | Sequence[str] | None = None,
    generator: str | Sequence[str] | None = None,
    licence: str | Sequence[str] | None = None,
    allow_cutout: bool = False,
    public: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> ExportResult:
    """Write a version (by default the latest) into the directory `out`, or to `hf://datasets/OWNER/NAME`.

    `split`, `path`, `generator` and `licence` select a subset. An interrupted export can be run again.
    """
    from .tasks.export import export_version
    from .tasks.export.filters import PairFilter

    pair_filter = PairFilter.parse(path, split, generator, licence)
    return export_version(out, store, version, format, pair_filter, allow_cutout, public, progress)


def status(*, store: str | Path = DEFAULT_STORE) -> StatusResult:
    """Report the latest version, the spend against the caps, open batches, and a running build's progress."""
    from .tasks.inspection.status import get_status

    return get_status(store)


def explain(input: str | Path, *, store: str | Path = DEFAULT_STORE) -> Explanation:
    """Report what each stage did with `input`: a path, a URL, a file name, a person_id or a pair_id."""
    from .tasks.inspection.explain import explain_input

    return explain_input(str(input), store)


def versions(*, store: str | Path = DEFAULT_STORE) -> VersionList:
    """List the store's versions, oldest first."""
    from .storage.history import list_versions

    return list_versions(store=store)


def diff(old: str | int, new: str | int, *, store: str | Path = DEFAULT_STORE) -> DiffResult:
    """List the pairs that version `new` adds to `old`, lacks, scores differently, or changes in another way."""
    from .storage.history import diff_versions

    return diff_versions(old, new, store=store)


def verify(
    *,
    store: str | Path = DEFAULT_STORE,
    version: str | int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> VerifyResult:
    """Check one version, or else all of them and the records. If anything is wrong, the error's `result` lists it."""
    from .storage.verification import verify_store

    return verify_store(store=store, version=version, progress=progress)


def forget(
    who: str | Path | None = None,
    *,
    confirm: bool = False,
    store: str | Path = DEFAULT_STORE,
    config: str | Path | None = None,
    **options: Any,
) -> ForgetResult:
    """List what would be removed with a person_id or a photo; with `confirm`, remove it.

    Without `who`, finish a removal that was interrupted.
    """
    from .tasks.forget import forget_input

    return forget_input(who, confirm, store, load_settings(config, **options))


def gc(
    *versions: str | int,
    keep: int | None = None,
    confirm: bool = False,
    store: str | Path = DEFAULT_STORE,
) -> GcResult:
    """List what expiring `versions`, and all but the newest `keep`, would free; with `confirm`, do it."""
    from .tasks.gc import expire_versions

    return expire_versions(versions, keep, confirm, store)


def repair(
    *,
    store: str | Path = DEFAULT_STORE,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> RepairResult:
    """Rebuild what `verify` reports, with no paid call. If a problem remains, the error's `result` lists it."""
    from .flows.orchestration import Caller, run_flow
    from .flows.repair import repair as repair_flow

    values = load_settings(config, **options).dump_stated()
    return run_flow(Caller(progress, uses_prefect=False), repair_flow, str(store), values)


def accept_loss(
    *,
    spent_usd: float | None = None,
    forgotten: Sequence[str] | None = None,
    confirm: bool = False,
    store: str | Path = DEFAULT_STORE,
) -> AcceptLossResult:
    """List what continuing without lost records takes; with `confirm`, do it.

    `spent_usd` is all that providers have billed for this store, and is required if calls are lost.
    `forgotten` is every person_id that was ever forgotten, and is required if removals are lost beyond recovery.
    """
    from .tasks.recovery import accept_record_loss

    return accept_record_loss(spent_usd, forgotten, confirm, store)


def serve_review(
    *,
    store: str | Path = DEFAULT_STORE,
    host: str = "127.0.0.1",
    port: int = 8765,
    allow_hosts: Sequence[str] = (),
    ready: Callable[[str], None] = print,
) -> None:
    """Serve the curator's page until interrupted. `ready` gets its URL; `port` 0 takes any free one."""
    from .review.server import run_server

    run_server(store, host, port, allow_hosts, ready)


def export_decisions(out: str | Path, *, store: str | Path = DEFAULT_STORE) -> DecisionsExportResult:
    """Write each pair's current decision to a new CSV file."""
    from .review.csv_export import write_decisions_file

    return write_decisions_file(out, store)


def import_decisions(
    file: str | Path, *, store: str | Path = DEFAULT_STORE, curator: str | None = None
) -> ImportResult:
    """Import the file's new and edited decisions or, if a row is invalid, none. `curator` made the edits."""
    from .review.csv_import import import_decisions_file

    return import_decisions_file(file, store, curator)


def exclude(
    *,
    person: str | None = None,
    scene: str | None = None,
    clip: str | None = None,
    generator: str | None = None,
    run: str | None = None,
    store: str | Path = DEFAULT_STORE,
) -> ExclusionResult:
    """Reject their pairs from the next version on, and pay for no more. With no name, only list the exclusions."""
    from .review.exclusions import change_store_exclusions

    return change_store_exclusions(
        store, "excluded", person=person, scene=scene, clip=clip, generator=generator, run=run
    )


def include(
    *,
    person: str | None = None,
    scene: str | None = None,
    clip: str | None = None,
    generator: str | None = None,
    run: str | None = None,
    store: str | Path = DEFAULT_STORE,
) -> ExclusionResult:
    """Reverse `exclude`, from the next version on."""
    from .review.exclusions import change_store_exclusions

    return change_store_exclusions(
        store, "included", person=person, scene=scene, clip=clip, generator=generator, run=run
    )


def publish(*, store: str | Path = DEFAULT_STORE) -> DiffResult:
    """Publish the latest version with the decisions so far. If they change nothing, `old` and `new` are equal."""
    from .tasks.publish.decisions import publish_decisions

    return publish_decisions(store=store)


def _check_generator(settings: Settings, store: str | Path) -> None:
    from .tasks.execution.stored_settings import StoredSettings
    from .tasks.generators import check_ready, make_generator

    with closing(make_generator(StoredSettings(Store(store)).merge(settings))) as generator:
        check_ready(generator, dry_run=False)


def _to_text(value: object) -> str | None:
    """A flow's parameters have to be JSON."""
    return None if value is None else str(value)
