"""Sends a batch of jobs. Each reply is saved in the store before it is passed to the gates."""

from collections.abc import Sequence

from ...schemas.progress import EVENT_LOG
from ...schemas.records import Job
from ..calls.ledger import BudgetExceededError
from ..generators import QuotaSpent
from .batch import BatchDispatcher
from .online import OnlineDispatcher
from .reply_queue import ReplyQueue
from .stop_policy import StopPolicy

type Dispatcher = OnlineDispatcher | BatchDispatcher


def run_generate(jobs: Sequence[Job], dispatcher: Dispatcher, replies: ReplyQueue, policy: StopPolicy) -> None:
    """Send `jobs`. A reached cap or quota is no failure: it is left in `policy.stop_error`."""
    try:
        dispatcher.send_jobs(jobs, replies)
    except (BudgetExceededError, QuotaSpent) as error:
        EVENT_LOG.warning("No further call is sent: %s.", error)
        policy.stop_error = error
