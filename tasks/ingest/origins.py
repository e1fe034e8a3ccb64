"""Removes secrets from locations before they are printed or published."""

import re

REDACTED = "redacted"
ALLOWED_PARAMETER = re.compile(
    r"(?i)(?:w|h|width|height|size|q|quality|dpr|page)=\d{1,4}|(?:fm|format)=(?:jpe?g|png|webp|avif|gif|tiff?)"
)
"""The only parameters whose values are kept."""
NAMED_PARAMETER = re.compile(r"([A-Za-z_][\w.-]{0,31})=[^=]")
"""A bare token, with or without base64 padding, does not match."""
USERINFO = re.compile(r"(?<=://)(?:[^/?#:\[@]*:(?!\d*(?:[/?#]|$))[^@]*@)?(?:[^/?#]*@)?")
"""The first group is a password, which may hold an unescaped `/`, `?` or `#`."""
PATH_PARAMETER = re.compile(r"(?i)(;|%3F|&(?=[^/&]*=))([^/;&]+)")


def redact_url(location: str) -> str:
    """Return `location` without userinfo, fragment and any parameter value that ALLOWED_PARAMETER does not match.

    A file path changes only if it has a query, as the names that wget saves do.
    """
    if "://" not in location and "=" not in location.partition("?")[2]:
        return location
    address = USERINFO.sub("", location).partition("#")[0]
    path, separator, query = address.partition("?")
    path = PATH_PARAMETER.sub(lambda match: match[1] + _redact_parameter(match[2]), path)
    return path + separator + "&".join(map(_redact_parameter, query.split("&")))


def make_public_origin(origin: str, photo_id: str, address: str | None = None) -> str:
    """Return `origin` without secrets. If it or the full `address` lost a part, append a prefix of `photo_id`.

    The suffix keeps the origins of different photos distinct. It derives from the pixels, because a hash of the URL
    would let a short secret be found by brute force.
    """
    if "://" not in origin and "?" not in origin:
        return origin
    public_origin = redact_url(origin)
    is_complete = public_origin == origin and address in (None, origin) and not re.search(rf"\b{REDACTED}\b", origin)
    return origin if is_complete else f"{public_origin}#{photo_id[:12]}"


def _redact_parameter(parameter: str) -> str:
    if not parameter or ALLOWED_PARAMETER.fullmatch(parameter):
        return parameter
    match = NAMED_PARAMETER.match(parameter)
    return f"{match[1]}={REDACTED}" if match else REDACTED
