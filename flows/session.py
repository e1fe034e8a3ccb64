"""Opens a store for a build, and holds what the build's flows share."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..schemas.allocation import pause_garbage_collection
from ..schemas.errors import UsageError
from ..schemas.pairs import PathName
from ..schemas.paths import parse_image_location
from ..schemas.plan import Plan
from ..schemas.progress import StageTotals
from ..schemas.settings import Settings
from ..schemas.text import replace_surrogates
from ..storage.store import Store
from ..tasks.calls.ledger import Ledger
from ..tasks.execution.context import StageContext
from ..tasks.execution.photo_library import PhotoLibrary
from ..tasks.execution.stored_settings import StoredSettings
from ..tasks.forget.removals import open_private_transaction, open_write_transaction
from ..tasks.generate.job_queue import GenerationJobQueue
from ..tasks.generate.requests import select_stored_model
from ..tasks.generate.stop_policy import StopPolicy
from ..tasks.generators import BUILT_IN, Generator, check_ready, make_generator
from ..tasks.ingest.inputs import Input
from ..tasks.ingest.origins import redact_url
from ..tasks.ingest.sources import read_source
from ..tasks.inspection.progress import publish_progress
from ..tasks.judge import Judge, open_judge_client
from ..tasks.pairs.current_calls import drop_finished_matches, find_current_calls
from ..tasks.publish.version_builder import VersionBuilder
from .executors import open_executor
from .orchestration import get_caller

FLAGS = {"person": "--people", "scene": "--scenes", "clip": "--videos"}


class Session(NamedTuple):
    """A store that is locked for writing, or a dry run's private view of one."""

    context: StageContext
    ledger: Ledger
    judge: Judge | None
    stored_settings: StoredSettings


class Sources(NamedTuple):
    """The given sources, by the keys of FLAGS."""

    inputs: dict[str, list[Input]]
    names: dict[str, str]
    """For the card, so without the user's directories."""
    warnings: list[str]


class FreeBuild:
    """The parameter of the path subflows. It has slots, so Prefect records its type and not its contents."""

    __slots__ = ("plan", "session", "version")

    def __init__(self, session: Session, plan: Plan, version: VersionBuilder) -> None:
        self.session = session
        self.plan = plan
        self.version = version


class Build(FreeBuild):
    """A build that has a generator."""

    __slots__ = ("current_calls", "generator", "policy", "queue")

    def __init__(self, session: Session, generator: Generator, plan: Plan, paths: Collection[PathName]) -> None:
        super().__init__(session, plan, VersionBuilder(paths, session.ledger, session.context))
        self.generator = generator
        self.current_calls = find_current_calls(self.version, session.context)
        matches = drop_finished_matches(plan.matches, self.current_calls, generator, session.context)
        self.queue = GenerationJobQueue(matches, generator, session.ledger, self.version, session.context)
        self.policy = StopPolicy(generator, self.version, session.judge)


@contextmanager
def open_session(
    store: Store, stored_settings: StoredSettings, settings: Settings, dry_run: bool, is_free: bool = False
) -> Iterator[Session]:
    """Lock `store`, except for a dry run. With `is_free`, the judge is never asked, and so needs no key.

    An unusable judge, model name or Ray address is refused before the store is created.
    """
    with ExitStack() as stack:
        photos = PhotoLibrary(settings, store)
        judge_client = stack.enter_context(open_judge_client(settings, dry_run or is_free))
        totals = StageTotals(get_caller().progress)
        executor = stack.enter_context(open_executor(settings, totals))
        records = stack.enter_context((open_private_transaction if dry_run else open_write_transaction)(store))
        stack.callback(photos.discard_stored_pixels)
        ledger = Ledger(records.calls, settings)
        if not dry_run:
            stack.enter_context(publish_progress(totals, ledger, store, settings))
        judge = Judge(judge_client, store, ledger, settings) if judge_client else None
        yield Session(StageContext(settings, store, records, photos, executor, dry_run), ledger, judge, stored_settings)


@contextmanager
def open_build(
    locations: dict[str, str | None], store: str, stated: Settings, dry_run: bool
) -> Iterator[tuple[Session, Generator | None, Sources]]:
    """As `open_session`, after checking the generator and listing the inputs. `locations` has the keys of FLAGS."""
    parsed = {
        role: parse_image_location(location, FLAGS[role])
        for role, location in locations.items()
        if location is not None
    }
    opened_store = Store(store)
    stored_settings = StoredSettings(opened_store)
    settings = stored_settings.merge(stated)
    with ExitStack() as stack:
        generator = None
        if needs_generator(parsed, settings):
            generator = stack.enter_context(closing(make_generator(settings)))
            check_ready(generator, dry_run)
        with pause_garbage_collection():
            listings = {role: read_source(location, settings.ingest) for role, location in parsed.items()}
        inputs = {role: listing.inputs for role, listing in listings.items()}
        if not generator and "clip" not in inputs and not any(item.person_id for item in inputs["person"]):
            raise UsageError(
                f"Name a generator with --generator; choose from {', '.join(BUILT_IN)}. "
                "Without one, give --videos, or --people as a list with a person_id column."
            )
        names = {role: _get_source_name(location) for role, location in parsed.items()}
        sources = Sources(inputs, names, [warning for listing in listings.values() for warning in listing.warnings])
        session = stack.enter_context(open_session(opened_store, stored_settings, settings, dry_run))
        if generator:
            select_stored_model(generator, session.context.records.calls.list_all())
        yield session, generator, sources


def needs_generator(roles: Collection[str], settings: Settings) -> bool:
    """Return whether a build with sources for `roles` makes composites. Raise UsageError if it lacks a source."""
    if "person" not in roles and "clip" not in roles:
        raise UsageError("Give --videos, or --people with --scenes.")
    if not settings.generator or "person" not in roles:
        return False
    if "scene" not in roles:
        raise UsageError(f"The generator {settings.generator} needs --scenes to put --people into.")
    return True


def _get_source_name(location: str | Path) -> str:
    return replace_surrogates(Path(redact_url(str(location))).name or ".")
