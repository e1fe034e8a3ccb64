import random
import time
from contextlib import suppress

import pytest

from inshuman.schemas.records import Job
from inshuman.schemas.settings import Settings
from inshuman.storage.records import Records
from inshuman.storage.store import Store
from inshuman.tasks.calls.ledger import BudgetExceededError, Ledger
from inshuman.tasks.execution.executor import map_in_threads

JOB = Job(person="p", scene="s", generator="g", model=None, seed=0, attempt=1)


@pytest.fixture
def open_ledger(tmp_path):
    store = Store(tmp_path)
    with store.lock_for_writing():
        yield lambda budget: Ledger(Records(store).calls, Settings(budget=budget))


@pytest.mark.parametrize("seed", range(4))
def test_concurrent_calls_and_restarts_exhaust_the_budget_but_never_exceed_it(open_ledger, seed):
    rng = random.Random(seed)
    billed = []

    def make_call(_):
        with suppress(BudgetExceededError):
            call = ledger.reserve(JOB, (1, 1), 0.2)
            usd = rng.uniform(0.05, 0.2)
            billed.append(usd)
            time.sleep(rng.uniform(0, 0.003))
            if rng.random() < 0.8:
                ledger.settle(call, usd=usd, outcome="composite")
            ledger.mark_call_finished(call)

    for _ in range(3):
        ledger = open_ledger(5)
        map_in_threads(16, make_call, range(20))
    spent_usd = open_ledger(5).spent_usd
    assert sum(billed) <= spent_usd
    assert spent_usd <= 5
    assert spent_usd + 0.2 > 5


def test_a_call_that_cost_more_than_was_reserved_raises_later_reservations(open_ledger):
    ledger = open_ledger(0.9)
    call = ledger.reserve(JOB, (1, 1), 0.1)
    ledger.mark_call_finished(ledger.settle(call, usd=0.5, outcome="composite"))
    with pytest.raises(BudgetExceededError):
        ledger.reserve(JOB, (1, 1), 0.1)
