"""Runs a generator on a version's real test inputs, and writes its outputs as images and a CSV of cases."""

import csv
from dataclasses import replace
from pathlib import Path

from ...schemas.cases import Case
from ...schemas.errors import InshumanError
from ...schemas.pairs import PATHS
from ...schemas.records import Job
from ...storage.photo_files import PhotoFiles, get_photo_path
from ...storage.png import encode_png
from ...storage.records import Records, get_composite_path
from ...storage.store import Store
from ...storage.versions import read_version
from ...storage.withheld import list_withheld_pairs
from ...tasks.calls.executor import CallExecutor
from ...tasks.calls.ledger import BudgetExceededError, Ledger
from ...tasks.calls.replies import MAX_MEGAPIXELS, PaidGenerator
from ...tasks.execution.executor import StageExecutor
from ...tasks.execution.photo_library import PhotoLibrary
from ...tasks.generate.requests import get_recorded_captions, make_first_job, make_request, select_stored_model
from ...tasks.generators import CallError, Generator
from ...tasks.ingest.decode import decode_image
from ...tasks.pairs.restrictions import list_blocked_photos
from ...vision.alignment import crop_to_shape


def generate_outputs(
    store: Store, ledger: Ledger, generator: Generator, version: str, directory: Path, executor: StageExecutor
) -> tuple[list[Case], Exception | None]:
    """Return the cases, and the error that stopped the calls, if any. Stored composites are reused without a call."""
    records = Records(store)
    photos = PhotoLibrary(generator.settings, store)
    photo_files = PhotoFiles(store)
    select_stored_model(generator, records.calls.list_all())
    client = PaidGenerator(store, ledger, generator)
    call_executor = CallExecutor(store, ledger, generator.settings, client, "evaluation")
    open_batch_labels = {batch.label for batch in records.batches.list_all() if not batch.closed}
    stop_errors = []

    def generate_case(numbered_job: tuple[int, Job]) -> Case:
        row, job = numbered_job
        case = Case(
            row=row,
            source=f"images/{job.person}.png",
            background=f"images/{job.key}.scene.png",
            output=f"images/{job.key}.png",
        )
        if any(call.batch in open_batch_labels for call in ledger.list_job_calls(job)):
            return case.with_error("no output: the job is pending in a build's batch")
        person, scene = map(photos.open_photo, (job.person, job.scene))
        request = make_request(person, scene, generator, job, captions=get_recorded_captions(job, records))
        call = None
        try:
            call = call_executor.get_or_send(job, request.frame, request)
        except (BudgetExceededError, CallError) as error:
            stop_errors.append(error)
            call_executor.stopping.set()
        if call is None or call.outcome != "composite":
            return case.with_error(f"no output: {call.reason if call else 'the run stopped'}")
        background = crop_to_shape(photos.open_photo(job.scene).pixels, call.frame)
        composite = decode_image(store.read_bytes(get_composite_path(call)), MAX_MEGAPIXELS)
        (directory / case.source).write_bytes(photo_files.read_photo(get_photo_path(job.person)))
        (directory / case.background).write_bytes(encode_png(background))
        (directory / case.output).write_bytes(encode_png(composite))
        return case

    jobs = _list_test_jobs(store, records, generator, version)
    executor.load_models(photos.models)  # raise `MissingWeightsError` before any paid call
    (directory / "images").mkdir(parents=True, exist_ok=True)
    executor.start_stage("Generating", len(jobs))
    cases = executor.map("Generating", generate_case, list(enumerate(jobs, 2)), generator.settings.concurrency)
    with (directory / "generated-cases.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("source", "background", "output"))
        writer.writerows((case.source, case.background, case.output) for case in cases)
    return cases, next(iter(stop_errors), None)


def _list_test_jobs(store: Store, records: Records, generator: Generator, version: str) -> list[Job]:
    """Return a job for each person and scene of the test split, whether their pairs were accepted or rejected."""
    pairs = read_version(store, version).pairs
    test_pair_ids = {pair.pair_id for pair in pairs if pair.side == "test"} - list_withheld_pairs(store)
    calls = records.calls.list_all()
    blocked_ids = list_blocked_photos(calls, generator.settings.generator, bool(generator.max_price))
    test_jobs = [call.job for call in calls if any(call.job.get_pair_id(path) in test_pair_ids for path in PATHS)]
    test_jobs += [
        replace(record.job, person=record.source_image, scene=record.background_image)
        for record in records.real_pairs.list_all()
        if record.pair_id in test_pair_ids and record.source_photo not in blocked_ids
    ]
    lowest_seeds = {
        (job.person, job.scene): job.seed
        for job in sorted(test_jobs, key=lambda job: -job.seed)
        if job.person not in blocked_ids
    }
    if not lowest_seeds:
        raise InshumanError(f"{version} has no test inputs. Add photos, and build with a larger --test-fraction.")
    return [make_first_job(generator, person, scene, seed) for (person, scene), seed in sorted(lowest_seeds.items())]
