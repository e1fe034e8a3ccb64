"""Parsing of user-supplied paths. `pathlib` alone reads `s3://bucket/key` as the relative path `s3:/bucket/key`."""

import re
from pathlib import Path

from .errors import UsageError

# One slash is enough, because `Path` collapses two. A scheme has two or more characters, unlike a drive letter.
URL_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.:_-]+):/", re.IGNORECASE)
TRANSFER_COMMANDS = {"hf": "`hf upload` or `hf download`", "s3": "`aws s3 sync`", "gs": "`gcloud storage rsync`"}


def get_url_scheme(location: str | Path) -> str | None:
    match = URL_SCHEME.match(str(location))
    return match[1].lower() if match else None


def parse_local_path(location: str | Path, parameter: str) -> Path:
    """Convert a path or `file://` URL to a `Path`, expanding `~`. Any other URL raises UsageError for `parameter`."""
    scheme = get_url_scheme(location)
    if scheme is None:
        return Path(location).expanduser()
    if scheme != "file":  # the message omits the URL, which may contain credentials
        command = TRANSFER_COMMANDS.get(scheme, "that service's client")
        raise UsageError(
            f"{parameter} does not support {scheme}:// URLs. Use a local path, and transfer the files with {command}."
        )
    try:
        return Path.from_uri(str(location).strip().replace("#", "%23").replace("?", "%3F"))
    except ValueError:
        raise UsageError(f"{parameter}: a file:// URL needs an absolute local path, as in file:///data/x.") from None


def parse_image_location(location: str | Path, parameter: str) -> str:
    """Like `parse_local_path`, for parameters that also accept the http(s) URL of an image."""
    if get_url_scheme(location) in (None, "http", "https"):
        return str(location)
    return str(parse_local_path(location, parameter))
