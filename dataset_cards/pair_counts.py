"""Pair and gate counts, shared by the dataset card and the build result."""

from collections import Counter, defaultdict

from ..schemas.pairs import PATHS
from ..schemas.results import GateYield, PairCounts
from ..storage.categories import count_combinations
from ..storage.pair_queries import GateColumns
from ..storage.pair_table import PairTable
from .counts import is_free


def count_pairs(pairs: PairTable, spent_usd: float) -> PairCounts:
    table = pairs.read_columns(["status", "path", "generator"])
    status_counts = Counter[tuple[str, str]]()
    paid_pair_count = 0
    for (status, path, generator), count in count_combinations(
        table["status"], table["path"], table["generator"]
    ).items():
        status_counts[status, path] += count
        if status == "accepted" and not is_free(generator, path):  # free pairs would understate the cost per pair
            paid_pair_count += count
    outcome_counts: dict[str, Counter[str]] = defaultdict(Counter)
    gates = GateColumns(pairs, "status")
    for (name, outcome), count in count_combinations(gates.get_field("name"), gates.get_field("status")).items():
        outcome_counts[name][outcome] = count
    accepted = {path: status_counts["accepted", path] for path in PATHS}
    divisor = paid_pair_count if spent_usd else sum(accepted.values())
    return PairCounts(
        accepted=accepted,
        rejected=sum(status_counts["rejected", path] for path in PATHS),
        pending=sum(status_counts["pending", path] for path in PATHS),
        gates={
            name: GateYield(passed=count["pass"], failed=count["fail"], not_checked=count["not_checked"])
            for name, count in sorted(outcome_counts.items())
        },
        store_spent_usd=round(spent_usd, 6),
        usd_per_accepted_pair=round(spent_usd / divisor, 6) if divisor else None,
    )
