"""Which jobs are pending, and in what order the budget goes to them."""

from collections import defaultdict
from dataclasses import replace

from ...schemas.exclusions import EXCLUSION_GATE
from ...schemas.hashing import hash_to_unit_interval
from ...schemas.pairs import Pair
from ...schemas.records import Call, Job, Match, Side
from ...schemas.results import LostMatch
from ..calls.ledger import Ledger
from ..execution.context import StageContext
from ..generators import Generator, Request
from ..generators.base import LocalGenerator
from ..pairs.exclusions import find_job_exclusion
from ..pairs.restrictions import LOCAL_GENERATORS, is_safety_block, list_blocked_photos
from ..publish.version_builder import VersionBuilder
from .requests import get_recorded_captions, make_first_job, make_request


class GenerationJobQueue:
    def __init__(
        self, matches: list[Match], generator: Generator, ledger: Ledger, version: VersionBuilder, context: StageContext
    ) -> None:
        self.erasure_passed: dict[str, bool] = {}
        """By people photo, for those that the reverse path has erased."""
        self._generator = generator
        self._ledger = ledger
        self._version = version
        self._context = context
        self._records = context.records
        self._matches = sorted(matches, key=self._get_match_priority)
        self._matches_by_person: dict[str, list[Match]] = defaultdict(list)
        for match in matches:
            self._matches_by_person[match.person].append(match)

    def list_first_attempts(self) -> list[Job]:
        return list(map(self._make_first_job, self._matches))

    def list_pending_jobs(self) -> list[Job]:
        """For each match, the next attempt that is allowed and has no answer yet."""
        blocked_ids = self._list_blocked_photos()
        jobs = (job for job, is_done in map(self._find_current_job, self._matches) if not is_done)
        return [job for job in jobs if job.person not in blocked_ids and not find_job_exclusion(job, self._records)]

    def sort_jobs_by_priority(self, jobs: list[Job]) -> list[Job]:
        """Photos whose erasure passed give two pairs, so they come first, and those whose erasure failed last."""
        ranks = {True: 0, None: 1, False: 2}
        jobs = sorted(jobs, key=lambda job: ranks[self.erasure_passed.get(job.person)])
        if self._version.parent.manifest is None:  # however early a first build stops, each split gets a call
            first_jobs = {self._get_side(job): job for job in reversed(jobs)}.values()
            jobs.sort(key=lambda job: all(job is not first for first in first_jobs))
        return jobs

    def split_into_rounds(self, jobs: list[Job]) -> list[list[Job]]:
        """Put one job of each photo that no provider has accepted yet in round one, so that a block costs one call."""
        if self._context.settings.generator in LOCAL_GENERATORS:
            return [jobs]
        answered = (call for call in self._records.calls.list_all() if call.outcome in ("composite", "no_image"))
        accepted_ids = {call.job.person for call in answered if call.job.generator not in LOCAL_GENERATORS}
        first_jobs = {job.person: job for job in reversed(jobs)}
        rounds: list[list[Job]] = [[], []]
        for job in jobs:
            is_first = job.person in accepted_ids or first_jobs[job.person] is job
            rounds[0 if is_first else 1].append(job)
        return rounds

    def is_obsolete(self, job: Job) -> bool:
        """Whether `job` has since been excluded, its photo blocked, or an earlier attempt accepted by a curator."""
        if job.attempt > 1:
            self._records.decisions.refresh()
        self._records.decisions.refresh_if_stale()
        if find_job_exclusion(job, self._records):
            return True
        earlier_pairs = map(self._records.decisions.apply_decisions, self._list_earlier_pairs(job))
        if any(pair.status == "accepted" for pair in earlier_pairs):
            return True
        first_jobs = map(self._make_first_job, self._matches_by_person[job.person])
        attempts = range(1, self._context.settings.attempts + 1)
        related_jobs = (replace(first, attempt=attempt) for first in first_jobs for attempt in attempts)
        return any(is_safety_block(call) for related in related_jobs for call in self._ledger.list_job_calls(related))

    def make_request(self, job: Job) -> Request:
        """The prompt carries the hints of the gates that earlier attempts failed."""
        failed_gates = {name for pair in self._list_earlier_pairs(job) for name in pair.failed_gates}
        source, scene = map(self._context.photos.open_photo, (job.person, job.scene))
        captions = get_recorded_captions(job, self._records)
        return make_request(source, scene, self._generator, job, sorted(failed_gates), captions)

    def list_lost_matches(self) -> list[LostMatch]:
        """The matches whose latest call gave no composite, or that were not sent: blocked or excluded."""
        blocked_ids = self._list_blocked_photos()
        lost_matches = []
        for job, is_done in map(self._find_current_job, self._matches):
            call = self._find_latest_call(job)
            reason = call.reason if call and call.outcome != "composite" else ""
            if not is_done and job.person in blocked_ids:
                reason = "not sent: a provider blocked this people photo"
            elif not is_done and (kind := find_job_exclusion(job, self._records)):
                reason = f"not sent: its {kind} is excluded"
            if reason:
                person = self._records.photos.get(("person", job.person))
                scene = self._records.photos.get(("scene", job.scene))
                if person and scene:  # a dry run records neither
                    origins = {"person": person.provenance.origin, "scene": scene.provenance.origin}
                    lost_matches.append(LostMatch(**origins, reason=reason))
        return lost_matches

    def _get_match_priority(self, match: Match) -> tuple[int, float, int]:
        """Where the budget may run out, each photo's first scene comes first. A local model reuses work on a photo."""
        slot_rank = 0 if isinstance(self._generator, LocalGenerator) else match.slot
        return slot_rank, hash_to_unit_interval("turn", match.person, match.seed), match.slot

    def _get_side(self, job: Job) -> Side | None:
        person = self._records.photos.get(("person", job.person))
        return person.side if person else None

    def _list_blocked_photos(self) -> set[str]:
        is_paid = bool(self._generator.max_price)
        return list_blocked_photos(self._records.calls.list_all(), self._context.settings.generator, is_paid)

    def _list_earlier_pairs(self, job: Job) -> list[Pair]:
        earlier_jobs = (replace(job, attempt=attempt) for attempt in range(1, job.attempt))
        return list(filter(None, (self._version.pairs.get(earlier.get_pair_id("forward")) for earlier in earlier_jobs)))

    def _make_first_job(self, match: Match) -> Job:
        return make_first_job(self._generator, match.person, match.scene, match.seed)

    def _find_latest_call(self, job: Job) -> Call | None:
        calls = self._ledger.list_job_calls(job)
        if not calls and job.attempt > 1:
            calls = self._ledger.list_job_calls(replace(job, attempt=job.attempt - 1))
        return self._ledger.get_answer(job) or max(calls, key=lambda call: call.sent, default=None)

    def _find_current_job(self, match: Match) -> tuple[Job, bool]:
        """Return the attempt that `match` has reached, and whether it needs no further call."""
        job = self._make_first_job(match)
        while call := self._ledger.get_answer(job):
            pair = self._version.pairs.get(job.get_pair_id("forward"))
            is_rejected = pair and pair.status == "rejected" and EXCLUSION_GATE not in pair.failed_gates
            has_failed = call.outcome == "no_image" or is_rejected
            if not has_failed or job.attempt >= self._context.settings.attempts:
                return job, True
            job = replace(job, attempt=job.attempt + 1)
        unanswered_calls = (call for call in self._ledger.list_job_calls(job) if not call.reason)
        batches = (self._records.batches.get(call.batch) for call in unanswered_calls)
        return job, any(batch and not batch.closed for batch in batches)
