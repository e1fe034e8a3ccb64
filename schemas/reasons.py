"""Reason codes. Code compares these, and never parses the message that accompanies one."""

from enum import StrEnum

FORGOTTEN = "forgotten: it was removed with `inshuman forget`"
"""Stores hold this exact text as the `reason` of a removed photo's calls, so it serves as their code."""


class SkipCode(StrEnum):
    """The reason that an input is skipped. docs/inputs.md lists the codes."""

    UNREADABLE = "unreadable"
    DOWNLOAD_FAILED = "download_failed"
    INVALID_IMAGE = "invalid_image"
    TOO_LARGE = "too_large"
    TOO_SMALL = "too_small"
    TOO_NARROW = "too_narrow"
    BLURRED = "blurred"
    NO_PERSON = "no_person"
    PERSON_TOO_SMALL = "person_too_small"
    CROWD = "crowd"
    UPPER_BODY = "upper_body"
    PLAIN_SCENE = "plain_scene"
    PERSON_IN_SCENE = "person_in_scene"
    CLOSE_UP = "close_up"
    DUPLICATE = "duplicate"
    FORGOTTEN = "forgotten"
    LICENCE = "licence"
    SPLIT = "split"
    NO_SCENE = "no_scene"
    GENERATOR = "generator"
