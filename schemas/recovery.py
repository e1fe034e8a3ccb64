"""The result of `accept_loss`."""

from pydantic import BaseModel

from .results import FileProblem


class AcceptLossResult(BaseModel):
    accepted: bool
    """False for a preview, which changes nothing."""
    problems: list[FileProblem]
    store_spent_usd: float
    withdrawn_pairs: list[str]
    deleted_files: list[str]
