"""Put a store's calls into the states that the first release left them in."""

from dataclasses import replace

from inshuman.storage.records import Records
from inshuman.storage.store import Store


def rewrite_calls(store, purpose="dataset", reply=None, **changes):
    """Apply `changes`, unvalidated, to each call with `purpose`, and save `reply` as its answer."""
    with (opened := Store(store)).lock_for_writing():
        journal = Records(opened).calls
        calls = [call for call in journal.list_all() if call.purpose == purpose]
        journal.write(*(replace(call, **changes) for call in calls))
        if reply is not None:
            for call in calls:
                opened.write_bytes(f"records/replies/{call.id}", reply)
