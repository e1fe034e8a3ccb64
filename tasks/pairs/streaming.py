"""Scores replies while `generate` is still running, so that a bad streak stops the spending early."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from ...schemas.pairs import Pair
from ...schemas.records import Call
from ..execution.context import StageContext
from ..execution.executor import map_in_threads
from ..generate.reply_queue import ReplyQueue
from ..generate.stop_policy import StopPolicy
from ..judge import Judge
from ..judge.stage import judge_pair
from ..publish.version_builder import VersionBuilder
from .stage import score_batch


def run_streamed_gates(
    replies: ReplyQueue, policy: StopPolicy, judge: Judge | None, version: VersionBuilder, context: StageContext
) -> None:
    """Score and judge each call in `replies` until it is closed. Errors are reported to `replies`, not raised."""

    def score_replies(_: int) -> None:
        while calls := replies.take(context.executor.inference_batch_size):
            composite_calls = [call for call in calls if call.outcome == "composite"]
            try:
                pairs_by_call = dict(zip(composite_calls, score_batch(composite_calls, version, context), strict=True))
            except BaseException as error:
                replies.stop(error)
                replies.mark_finished(len(calls))
                continue
            for call in calls:
                judge_pool.submit(copy_context().run, finish_call, call, pairs_by_call.get(call, []))

    def finish_call(call: Call, pairs: list[Pair]) -> None:
        try:
            if judge and not replies.is_cancelled:
                pairs = [judge_pair(pair, judge, version, context) for pair in pairs]
            policy.record_result(call, pairs)
        except BaseException as error:
            replies.stop(error)
        finally:
            replies.mark_finished()

    worker_count = context.executor.worker_count
    with ThreadPoolExecutor(context.settings.concurrency) as judge_pool:
        map_in_threads(worker_count, score_replies, range(worker_count))
