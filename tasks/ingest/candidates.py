"""An input that has been decoded, on its way through screening."""

from copy import replace

import msgspec

from ...schemas.errors import InvalidInputError
from ...schemas.progress import EVENT_LOG
from ...schemas.reasons import SkipCode
from ...schemas.records import ImageMetadata, Provenance
from ...schemas.results import SkippedInput
from .inputs import Input, Url
from .origins import make_public_origin

MAX_LOGGED_SKIPS = 256


class Candidate(msgspec.Struct, frozen=True, gc=False):
    input: Input
    metadata: ImageMetadata
    clip_id: str | None = None
    """Set if the image is a frame of a video."""

    @property
    def provenance(self) -> Provenance:
        """The input's, with an origin that is fit to publish."""
        address = self.input.location.address if isinstance(self.input.location, Url) else None
        origin = make_public_origin(self.input.provenance.origin, self.metadata.id, address)
        return replace(self.input.provenance, origin=origin)

    def skip(self, code: SkipCode, reason: str) -> SkippedInput:
        return SkippedInput(input=self.input.name, code=code, reason=reason, photo_id=self.metadata.id)


type Outcome = Candidate | SkippedInput


def skip_input(item: Input, error: InvalidInputError, photo_id: str | None = None) -> SkippedInput:
    return SkippedInput(input=item.name, code=error.code, reason=str(error), photo_id=photo_id)


def log_skipped[T](outcomes: list[T]) -> list[T]:
    """Log the skipped inputs among `outcomes` in one record, and return `outcomes`."""
    lines = [f"{skip.input} [{skip.code}]: {skip.reason}" for skip in outcomes if isinstance(skip, SkippedInput)]
    if lines:
        EVENT_LOG.info("Skipped %d of %d:\n%s", len(lines), len(outcomes), "\n".join(lines[:MAX_LOGGED_SKIPS]))
    return outcomes
