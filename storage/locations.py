"""Resolves the location of a store to its backend and its local work directory."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from ..schemas.errors import UsageError
from ..schemas.hashing import compute_stable_hash
from .backends import StorageBackend
from .backends.local import LocalBackend


def get_work_root() -> Path:
    """Return the local directory that holds the work directories of remote stores, and other per-machine state."""
    return Path(os.environ.get("INSHUMAN_WORKSHOP", "~/.cache/inshuman/stores")).expanduser()


def resolve_location(location: str) -> tuple[str, Path, StorageBackend]:
    """Return the normalised `location`, its work directory and its backend."""
    scheme, separator, remainder = location.partition("://")
    if not separator or scheme.lower() == "file":
        root = Path(remainder or location).expanduser().absolute()
        if root.is_file():
            raise UsageError(f"The store must be a directory, and {root} is a file.")
        return str(root), root, LocalBackend(root)
    url = f"{scheme.lower()}://{remainder.rstrip('/')}"
    if urlsplit(url).password or "?" in url:
        raise UsageError("The store's URL is printed and logged, so give its credentials in the environment instead.")
    work_directory = get_work_root() / compute_stable_hash(url)[:16]
    if url.startswith("lakefs://"):
        from .backends.lakefs import LakeFsBackend

        return url, work_directory, LakeFsBackend(url)
    from .backends.object_store import ObjectStoreBackend

    return url, work_directory, ObjectStoreBackend(url)
