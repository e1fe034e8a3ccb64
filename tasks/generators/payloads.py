"""Parse untrusted reply bodies: JSON of any shape, token counts, and images in the encodings that gateways use."""

import base64
import codecs
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from .base import NotAnApiReplyError, Reply

MAX_REPLY_MEGABYTES = 64
MAX_REPLY_BYTES = MAX_REPLY_MEGABYTES * 2**20
MARKDOWN_IMAGE = re.compile(r"!\[[^\[\]]{0,500}\]\(\s*+<?((?:https?://|data:)[^\s<>)]++)", re.IGNORECASE)
HTML_TAG = re.compile(rb"<(!doctype html|html|head|body|form)\b", re.IGNORECASE)


def parse_json_object(data: bytes) -> dict[str, Any]:
    """Raise ValueError unless `data` is a JSON object. Unlike `json.loads`, the parser limits nesting (200 levels)."""
    value = from_json(data.removeprefix(codecs.BOM_UTF8))
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    return value


def parse_api_reply(data: bytes, api_fields: Collection[str]) -> dict[str, Any]:
    """Raise NotAnApiReplyError unless `data` is an object with one of `api_fields`; ValueError if it is malformed."""
    if not starts_json_object(data):
        raise NotAnApiReplyError("an HTML page" if is_html(data) else "not a JSON object")
    body = parse_json_object(data)
    if body.keys().isdisjoint(api_fields):
        raise NotAnApiReplyError(f"a JSON object with none of the fields {', '.join(api_fields)}")
    return body


def starts_json_object(data: bytes) -> bool:
    return data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def is_html(data: bytes) -> bool:
    return not starts_json_object(data) and HTML_TAG.search(data[:2048]) is not None


def get_object(parent: dict[str, Any], field: str) -> dict[str, Any]:
    """Return the object in `field`, or an empty one if it holds any other type."""
    value = parent.get(field)
    return value if isinstance(value, dict) else {}


def get_objects(parent: dict[str, Any], field: str) -> list[dict[str, Any]]:
    """Return the objects in the array `field`; none if it holds any other type."""
    value = parent.get(field)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def get_string(parent: dict[str, Any], field: str) -> str:
    """Return the string in `field`, or an empty one if it holds any other type."""
    value = parent.get(field)
    return value if isinstance(value, str) else ""


def get_token_count(usage: dict[str, Any], field: str, minimum: int, maximum: int) -> float:
    """Raise ValueError unless `field` is a number from `minimum` to `maximum`. An absent field counts as 0."""
    count = usage.get(field, 0)
    if type(count) not in (int, float) or not minimum <= count <= maximum:
        raise ValueError(f"{field} is not a number from {minimum} to {maximum}")
    return count


def find_markdown_image(text: str) -> str:
    """Return the target of the last Markdown image in `text`, or an empty string."""
    targets = MARKDOWN_IMAGE.findall(text)
    return targets[-1] if targets else ""


def make_image_reply(reference: str, usd: float | None) -> Reply:
    """`reference` is base64, a `data:` URL, an http(s) URL, or a Markdown image of either URL."""
    reference = find_markdown_image(reference) or reference.strip()
    if re.match(r"(?i)https?://", reference):
        return Reply(None, usd, image_url=reference)
    encoded = re.sub(r"(?i)^data:[^,]*,", "", reference)
    with suppress(ValueError):
        return Reply(base64.urlsafe_b64decode(f"{encoded}=="), usd)  # accepts both alphabets, and missing padding
    return Reply(None, usd, "undecodable image: invalid base64")
