"""The notice that a build pays again for photos that already have a paid composite."""

from collections import Counter

from ...schemas.records import Call, Job
from ...schemas.text import format_count


def describe_repeated_calls(jobs: list[Job], history: list[Call], max_calls: int, usd_per_call: float) -> str | None:
    """Return the notice for the pending `jobs`, or None if they repeat no paid call in `history`."""
    if not jobs or not usd_per_call:
        return None
    current = _get_variant(jobs[0])
    pending = Counter(job.person for job in jobs if job.attempt == 1)
    earlier = [
        call.job
        for call in history
        if call.purpose == "dataset" and call.outcome in ("composite", "unknown") and call.usd
        if call.job.person in pending and _get_variant(call.job) != current
    ]
    paid = Counter(person for person, _ in {(job.person, job.scene) for job in earlier})
    call_count = min((pending & paid).total(), max_calls)
    if not call_count:
        return None
    previous = _get_variant(earlier[-1])
    changes = [
        f"--{name} was {previous[name]} and is {value}" for name, value in current.items() if previous[name] != value
    ]
    return (
        f"This build pays again for photos that the store has already paid for, because {', and '.join(changes)}: "
        f"{format_count(call_count, 'call')}, about ${call_count * usd_per_call:.2f}"
    )


def _get_variant(job: Job) -> dict[str, str | int | None]:
    return {"generator": job.generator, "model": job.model, "seed": job.seed}
