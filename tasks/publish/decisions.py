"""Publishes a version that applies the curators' decisions, without generating or scoring."""

from pathlib import Path

from ...schemas.manifest import BuildProvenance
from ...schemas.pairs import COMPOSITE_PATHS
from ...schemas.results import DiffResult
from ...storage.history import diff_versions
from ...storage.manifests import resolve_version
from ...storage.pair_table import PairTable
from ...storage.records import Records
from ...storage.store import DEFAULT_STORE, Store
from ...storage.versions import publish_version, read_version
from ..forget.removals import open_write_transaction
from ..ingest.origins import redact_url
from ..pairs.restrictions import reject_pasted_pairs
from .stale_pairs import PairColumns, find_decision_changes


def publish_decisions(*, store: str | Path = DEFAULT_STORE) -> DiffResult:
    """Publish the latest version with all decisions applied. If nothing changes, `old` equals `new` in the result."""
    opened_store = Store(store)
    resolve_version(opened_store, None)  # raises before locking if the store has no version
    with open_write_transaction(opened_store) as records:
        parent_name = resolve_version(opened_store, None)
        parent = read_version(opened_store, parent_name)
        assert parent.manifest
        fields = {field: getattr(parent.manifest, field) for field in BuildProvenance.model_fields}
        fields["decision_log_hash"] = records.decisions.compute_hash()
        provenance = BuildProvenance(**fields)
        pairs = parent.pairs.copy()
        for pair in parent.pairs.select(find_decision_changes(parent.pairs, records.decisions)):
            pairs.put(records.decisions.apply_decisions(pair))
        _refresh_origins(pairs, records)
        if provenance.inputs:
            provenance = provenance.model_copy(update={"inputs": tuple(map(redact_url, provenance.inputs))})
        for pair in reject_pasted_pairs(pairs):
            pairs.put(pair)
        manifest = publish_version(opened_store, parent, pairs, provenance).manifest
    assert manifest
    return diff_versions(parent_name, manifest.version, store=store)


def _refresh_origins(pairs: PairTable, records: Records) -> None:
    """The parent's rows may hold a URL that has since been redacted in the records."""
    columns = PairColumns(pairs)
    for call in records.calls.list_all():
        photos = records.get_call_inputs(call) if call.outcome == "composite" else None
        if photos:
            origins = {f"{photo.role}_origin": photo.provenance.origin for photo in photos}
            if any("://" in origin for origin in origins.values()):
                for pair_id in map(call.job.get_pair_id, COMPOSITE_PATHS):
                    is_stale = any(columns.get_value(pair_id, name) != origin for name, origin in origins.items())
                    if is_stale and (pair := pairs.get(pair_id)):
                        pairs.put(pair.model_copy(update=origins))
