"""Runs a flow's body either under Prefect or directly, so that it is written once."""

import logging
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from prefect import Flow, Task
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.utilities.annotations import quote

from ..schemas.progress import EVENT_LOG, ConfirmCallback, ProgressCallback, ignore_progress, log_notice


@dataclass(frozen=True)
class Caller:
    """What a Python caller gives a flow besides its parameters, which have to be JSON."""

    progress: ProgressCallback = ignore_progress
    confirm: ConfirmCallback = log_notice
    uses_prefect: bool = True


_caller: ContextVar[Caller] = ContextVar("caller", default=Caller())  # noqa: B039 (it is frozen)


class _FlowLogHandler(APILogHandler):
    """Sends the stages' events to the log of the current flow run or task run."""

    def filter(self, record: logging.LogRecord) -> bool:
        return is_orchestrated()


EVENT_LOG.addHandler(_FlowLogHandler())


def get_caller() -> Caller:
    return _caller.get()


def is_orchestrated() -> bool:
    """Whether this code runs as part of a flow run."""
    return get_caller().uses_prefect and FlowRunContext.get() is not None


def run_flow[**P, R](caller: Caller, flow: Flow[P, R], *arguments: P.args, **keywords: P.kwargs) -> R:
    """Run `flow` for `caller`: as a flow run if `caller.uses_prefect`, and otherwise as a plain function."""
    function: Any = flow if caller.uses_prefect else flow.fn
    with _caller.set(caller):
        return function(*arguments, **keywords)


def call_subflow[**P, R](flow: Flow[P, R], *arguments: P.args, **keywords: P.kwargs) -> R:
    function: Any = flow if is_orchestrated() else flow.fn
    return function(*arguments, **keywords)


def call_task[R](task: Task[..., R], *arguments: Any, detail: str = "") -> R:
    """Run `task` in this thread. `detail` follows the task's name in the name of its run."""
    if not is_orchestrated():
        return task.fn(*arguments)
    named_task: Any = task.with_options(task_run_name=f"{task.name} {detail}".strip())
    return named_task(*map(quote, arguments))  # quoted, so that Prefect does not traverse them


def split_batches[T](items: Sequence[T], batch_size: int) -> Iterator[tuple[str, Sequence[T]]]:
    """Yield each batch after a label such as `129-256 of 900`."""
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size]
        yield f"{start + 1}-{start + len(batch)} of {len(items)}", batch


def map_task[R](
    task: Task[..., list[R]], stage: str, items: Sequence[Any], *arguments: Any, label: str = ""
) -> list[R]:
    """Run `task(batch, *arguments)` for each batch of `items`. The last argument is the `StageContext`."""
    executor = arguments[-1].executor
    executor.start_stage(stage, len(items))
    results: list[R] = []
    for batch_label, batch in split_batches(items, executor.task_size):
        results += call_task(task, batch, *arguments, detail=f"{label} {batch_label}".strip())
    return results
