"""The steps around the two paths that `build`, `forward` and `reverse` share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..schemas.errors import InshumanError, PartialResultError
from ..schemas.pairs import COMPOSITE_PATHS
from ..schemas.plan import Plan
from ..schemas.progress import EVENT_LOG
from ..schemas.records import Call
from ..schemas.results import BuildResult, Estimate
from ..storage.versions import Version
from ..tasks.calls.ledger import BudgetExceededError
from ..tasks.calls.replies import PaidGenerator
from ..tasks.generate.estimate import estimate_build, get_typical_price
from ..tasks.generate.preview import list_planned_matches, write_match_sheet
from ..tasks.generate.repeat_notice import describe_repeated_calls
from ..tasks.generators import CallError, QuotaSpent
from ..tasks.judge import stage as judge_stage
from ..tasks.judge.estimate import add_judge_estimate
from ..tasks.pairs import stage as pairs_stage
from ..tasks.pairs.current_calls import list_stale_composites
from ..tasks.publish.stage import summarize_version
from ..tasks.publish.version_builder import VersionBuilder
from ..tasks.publish.zero_yield import describe_zero_yield
from . import stage_tasks
from .artifacts import create_spend_artifact
from .orchestration import call_task, get_caller, map_task
from .session import Build, FreeBuild, Session


def confirm_spending(build: Build) -> str | None:
    """Ask the caller before paying again for the same photos, then record the settings. Return the notice."""
    notice = _describe_repeated_calls(build)
    if notice:
        EVENT_LOG.warning("%s.", notice)
        if not get_caller().confirm(notice):
            raise InshumanError("Stopped before the first call. Nothing was spent.")
    build.session.stored_settings.save(build.session.context.settings)
    return notice


@contextmanager
def defer_call_errors(build: Build) -> Iterator[None]:
    """Keep an error that ends the calls for `publish_build`, so that what has been paid for is still published."""
    try:
        yield
    except (BudgetExceededError, CallError) as error:
        build.policy.stop_error = error


def resume_earlier_runs(build: Build) -> None:
    """Read the replies that earlier runs saved, and score the composites that have no up-to-date pairs."""
    context = build.session.context
    client = PaidGenerator(context.store, build.session.ledger, build.generator)
    client.recover_saved_replies(context.records.calls.list_all())
    job_keys = {job.key for job in build.queue.list_first_attempts()}
    calls = list_stale_composites(build.version, context, job_keys, build.current_calls)
    score_composites(calls, build.version, build.session)
    build.policy.check_judge()


def score_stored_composites(session: Session, plan: Plan) -> FreeBuild:
    """Start a build that calls no generator: record the settings, and score the composites that need it."""
    context = session.context
    session.stored_settings.save(context.settings)
    version = VersionBuilder(COMPOSITE_PATHS, session.ledger, context)
    score_composites(list_stale_composites(version, context), version, session)
    return FreeBuild(session, plan, version)


def score_composites(calls: Collection[Call], version: VersionBuilder, session: Session) -> None:
    context = session.context
    pairs_by_call = map_task(stage_tasks.gates, pairs_stage.STAGE, list(calls), version, context, label="stored")
    if session.judge:
        pairs = [pair for pairs in pairs_by_call for pair in pairs]
        map_task(stage_tasks.judge, judge_stage.STAGE, pairs, session.judge, version, context)


def publish_build(build: Build, notice: str | None) -> BuildResult:
    result = _add_generation_summary(_publish_version(build), build, notice)
    return finish_result(result, build.policy.stop_error, build.session)


def publish_free_build(build: FreeBuild) -> BuildResult:
    judge = build.session.judge
    return finish_result(_publish_version(build), judge and judge.stop_error, build.session)


def summarize_free_dry_run(session: Session, plan: Plan) -> BuildResult:
    build = FreeBuild(session, plan, VersionBuilder(COMPOSITE_PATHS, session.ledger, session.context))
    result = _summarize_plan(build, build.version.parent)
    result.estimate = Estimate(calls=0, usd=0, max_usd=0, seconds=0, disk_bytes=0)
    if session.judge:
        result.estimate = add_judge_estimate(result.estimate, session.judge, plan, build.version, session.context)
    return result


def summarize_dry_run(build: Build) -> BuildResult:
    result = _add_generation_summary(
        _summarize_plan(build, build.version.parent), build, _describe_repeated_calls(build)
    )
    jobs = build.queue.list_pending_jobs()
    context = build.session.context
    result.estimate = estimate_build(jobs, result.remaining_calls, build.generator, context)
    if judge := build.session.judge:
        result.estimate = add_judge_estimate(result.estimate, judge, build.plan, build.version, context)
    if planned_jobs := jobs[: result.remaining_calls]:
        result.matches = list_planned_matches(planned_jobs, build.plan, context)
        result.contact_sheet = write_match_sheet(planned_jobs, result.matches, build.generator, context)
    return result


def finish_result(result: BuildResult, stop_error: Exception | None, session: Session) -> BuildResult:
    """Raise `PartialResultError` if `stop_error` is anything but a reached cap or quota."""
    create_spend_artifact(session.ledger, session.context.settings)
    result.stopped = str(stop_error) if stop_error else None
    if stop_error and not isinstance(stop_error, BudgetExceededError | QuotaSpent):
        raise PartialResultError(f"{stop_error}.", result)
    return result


def get_usd_per_call(build: Build) -> float:
    """Return the typical cost of one composite, with the judge's."""
    history = build.session.context.records.calls.list_all()
    judge = build.session.judge
    judge_usd = len(build.version.paths) * judge.typical_price if judge else 0
    return get_typical_price(build.generator, history) + judge_usd


def _describe_repeated_calls(build: Build) -> str | None:
    if not build.generator.max_price:
        return None
    jobs = build.queue.list_pending_jobs()
    history = build.session.context.records.calls.list_all()
    max_calls = int(min(len(jobs), build.policy.remaining_calls))
    return describe_repeated_calls(jobs, history, max_calls, get_usd_per_call(build))


def _publish_version(build: FreeBuild) -> BuildResult:
    context, ledger, *_ = build.session
    result = _summarize_plan(build, call_task(stage_tasks.publish, build.version, build.plan, ledger, context))
    result.fruitless = describe_zero_yield(build.plan, ledger.list_run_calls(), build.version, context.records)
    return result


def _summarize_plan(build: FreeBuild, version: Version) -> BuildResult:
    result = summarize_version(version, build.version, build.session.ledger, build.session.context)
    result.people = len(build.plan.people)
    result.scenes = len(build.plan.scenes)
    result.clips = len(build.plan.clip_drafts)
    result.skipped = build.plan.skipped
    result.warnings = build.plan.warnings
    return result


def _add_generation_summary(result: BuildResult, build: Build, notice: str | None) -> BuildResult:
    result.people = len({match.person for match in build.plan.matches})
    result.lost = build.queue.list_lost_matches()
    result.notice = notice
    result.remaining_calls = int(min(len(build.queue.list_pending_jobs()), build.policy.remaining_calls))
    result.remaining_usd = round(result.remaining_calls * get_usd_per_call(build), 4)
    return result
