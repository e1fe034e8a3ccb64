"""Mutual exclusion across machines. Each lease is a numbered file, created with a conditional write."""

import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ...schemas.errors import StoreBusyError, StoreError
from . import StorageBackend

LEASES_DIRECTORY = "leases"
LEASE_SECONDS = 300.0
"""The time for which a crashed writer blocks other machines. Clock skew must be well below it."""


class LeaseRecord(BaseModel):
    workshop: str
    """The id of the holder's work directory. The field name is part of the stored format."""
    host: str
    until: float
    """The expiry time, in seconds since the epoch."""


class FileLease:
    """Acquired under the work directory's lock, which proves that an earlier holder from that directory has exited."""

    def __init__(self, backend: StorageBackend, work_directory: Path, store_url: str) -> None:
        identity_file = work_directory / "identity"
        if not identity_file.exists():
            identity_file.write_text(uuid.uuid4().hex)
        self._backend = backend
        self._scratch_path = work_directory / "lease"
        self._store_url = store_url
        self._record = LeaseRecord(workshop=identity_file.read_text(), host=socket.gethostname(), until=0)
        self._lock = threading.RLock()
        self._released = threading.Event()

    def __enter__(self) -> Self:
        existing_names = self._backend.list_files(LEASES_DIRECTORY)
        last_number = int(existing_names[-1].rpartition("/")[2]) if existing_names else 0
        self._name = f"{LEASES_DIRECTORY}/{last_number + 1:010}"
        try:
            latest = self._record
            if existing_names:
                latest = LeaseRecord.model_validate_json(self._backend.read_bytes(existing_names[-1]))
            is_same_holder = (latest.workshop, latest.host) == (self._record.workshop, self._record.host)
            if latest.until > time.time() and not is_same_holder:
                raise StoreBusyError(
                    f"Another build is running on {self._store_url}: host {latest.host} holds the "
                    f"writer lease, which expires in {latest.until - time.time():.0f} s unless renewed."
                )
            self._write_record(LEASE_SECONDS, exclusive=True)
        except FileExistsError, FileNotFoundError:
            raise StoreBusyError(f"Cannot lock {self._store_url}: another writer acquired the lease first.") from None
        with suppress(FileExistsError):
            self._write_record(LEASE_SECONDS + 1, exclusive=True)
            self._write_record(0)
            raise StoreError(
                f"{self._store_url} ignores conditional writes, so two builds could pay for the same pairs."
            )
        self._renew_lease()
        for name in existing_names:
            self._backend.delete(name)
        threading.Thread(target=self._renew_periodically, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, suppress(OSError):  # an unreleased lease expires
            self._released.set()
            self._record = self._write_record(-LEASE_SECONDS)

    def check(self) -> None:
        """Call before each write: the lease may have expired during a suspend or a network outage."""
        if self._record.until - time.time() < LEASE_SECONDS / 2:
            self._renew_lease()

    def _renew_periodically(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 10):
            with suppress(OSError):  # `check` raises the error if it persists
                self._renew_lease()

    def _renew_lease(self) -> None:
        with self._lock:
            self._check_ownership()
            if not self._released.is_set():
                record = self._write_record(LEASE_SECONDS)
                self._check_ownership()  # the lease may have expired while the write was being retried
                self._record = record

    def _check_ownership(self) -> None:
        if self._backend.list_files(LEASES_DIRECTORY)[-1:] != [self._name]:
            raise StoreBusyError(f"Another writer has taken over the lease on {self._store_url}.")

    def _write_record(self, duration_seconds: float, exclusive: bool = False) -> LeaseRecord:
        record = self._record.model_copy(update={"until": time.time() + duration_seconds})
        self._scratch_path.write_text(record.model_dump_json())
        self._backend.commit_file(self._scratch_path, self._name, exclusive)
        return record
