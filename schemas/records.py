"""The persistent records of a store. docs/storage.md describes the files."""

from binascii import a2b_base64
from dataclasses import field
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal, Self, dataclass_transform

import msgspec
from pydantic import BaseModel, ConfigDict, field_validator
from pydantic.dataclasses import dataclass
from pydantic_core import CoreSchema, core_schema

from .hashing import compute_sha256, compute_stable_hash
from .reasons import SkipCode

Role = Literal["person", "scene"]
Side = Literal["train", "test"]
Purpose = Literal["dataset", "evaluation", "judge"]
IMPORT_GENERATOR = "import"
"""The generator of an imported composite, followed by a colon and its maker if that is known."""

_hash_fields = lru_cache(2**10)(compute_stable_hash)  # a job's key is asked for several times in a row


_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)


class Record(BaseModel):
    model_config = ConfigDict(_CONFIG, frozen=True)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def compact_record[T](record_type: type[T]) -> type[T]:
    """For records that a build loads by the 100,000. They need a third of a `Record`'s memory and parsing time."""
    return dataclass(record_type, frozen=True, slots=True, kw_only=True, config=_CONFIG)  # pyright: ignore[reportReturnType]


class Thumbnail(bytes):
    """In JSON it is URL-safe base64, which msgspec does not read as `bytes`."""

    __slots__ = ()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(a2b_base64(text.replace("-", "+").replace("_", "/")))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.bytes_schema()


@compact_record
class Provenance:
    origin: str
    licence: str | None = None
    credit: str | None = None


@compact_record
class ImageMetadata:
    """The content id, (width, height) and thumbnail of a decoded input."""

    id: str
    size: tuple[int, int]
    thumbnail: Thumbnail


@compact_record
class Photo(ImageMetadata):
    """An input that passed screening, with its permanent train or test assignment."""

    role: Role
    provenance: Provenance
    person_id: str | None
    group: str
    side: Side
    faces_compared: bool = False
    """True if face embeddings were compared when `side` was assigned."""
    clip_id: str | None = None
    """For a frame of a clip, the hash of the clip's file."""
    has_consent: bool | None = None
    """From the latest list that stated it."""
    content_version: str | None = None
    """Of the classifier that set `content_flags`. None if the photo has not been classified."""
    content_flags: list[SkipCode] = field(default_factory=list)
    """What the classifier found, whether or not `screening.allow` admits it."""
    mask_image: str | None = None
    """The id of the image from the list column `mask`."""
    clean_plate_image: str | None = None
    tags: list[str] = field(default_factory=list)
    """Case-folded and sorted. A people photo with tags is matched only to scenes that share one."""
    captions: dict[Role, str] = field(default_factory=dict)
    """The text for `{person}` and `{scene}` in prompts, from a list or else from the captioning model."""

    @property
    def image_ids(self) -> set[str]:
        return set(filter(None, (self.id, self.mask_image, self.clean_plate_image)))

    @property
    def overrides_key(self) -> str | None:
        has_overrides = self.mask_image or self.clean_plate_image
        return compute_stable_hash(self.mask_image, self.clean_plate_image)[:12] if has_overrides else None


@compact_record
class InputRecord:
    """The content of a location when a build read it, admitted or not. Only `origin` is safe to print."""

    location_key: str
    origin: str
    person_keys: list[str]
    """Hashes of the person_ids that it was listed with."""
    metadata: ImageMetadata | None
    """None for a clip, or if it could not be read."""
    clip_id: str | None = None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.location_key, self.metadata.id if self.metadata else self.clip_id


class PhotoPack(Record):
    """A file that holds several photos."""

    file: str
    ranges: dict[str, tuple[int, int]]
    """The offset and size of each photo, by the name of its own file."""


class SkipRecord(Record):
    """A hash of the name of a skipped input, so that later builds do not count it as new."""

    input: str


@compact_record
class Match:
    """The assignment of a scene to a person photo."""

    person: str
    seed: int
    slot: int
    scene: str


@compact_record
class Job:
    """One composite to generate, or one judge request, where `person` and `scene` identify the request's images."""

    person: str
    scene: str
    generator: str
    model: str | None
    seed: int
    attempt: int

    @property
    def key(self) -> str:
        return _hash_fields(self.person, self.scene, self.generator, self.model, self.seed, self.attempt)

    @property
    def is_imported(self) -> bool:
        return self.generator.partition(":")[0] == IMPORT_GENERATOR

    def get_pair_id(self, path: str) -> str:
        """Return `compute_stable_hash(path, self.key)`, without the cost of a JSON encoder."""
        return compute_sha256(f'["{path}", "{self.key}"]'.encode())[:32]


class RealPair(Record):
    """Two photos of the same people, and the images derived from them. All are in `records/images`."""

    method: Literal["video", "album"]
    source_photo: str
    target_photo: str
    backdrop_photo: str | None
    """The scene onto which the source's people were moved. None for a plain backdrop or an unchanged photo."""
    source_image: str
    background_image: str
    fill_map_image: str
    """Marks each pixel of the background as unchanged, copied from another view, or inpainted."""
    target_boxes: list[tuple[float, float, float, float]]
    inpainted_fraction: float
    seam_error: float
    """The mean difference between the target and the other frames around the removed area, in 8-bit levels."""
    pair_limit: int | None = None
    """The `video.pairs_per_clip` under which its clip was tracked."""
    overrides_key: str | None = None
    """The target photo's, when the background was made."""

    @property
    def job(self) -> Job:
        """The pair's identity. No call is made for it."""
        return Job(
            person=self.source_photo, scene=self.target_photo, generator=self.method, model=None, seed=0, attempt=1
        )

    @property
    def pair_id(self) -> str:
        return self.job.get_pair_id("real")

    @property
    def photo_ids(self) -> set[str]:
        return {self.source_photo, self.target_photo, self.backdrop_photo or self.source_photo}

    @property
    def image_ids(self) -> set[str]:
        return {self.source_image, self.background_image, self.fill_map_image}


MAX_CALL_USD = 100
UNKNOWN_CALL_USD = 0.25


@compact_record
class Call:
    """One entry of the ledger. It is written before the request is sent, and again once the outcome is known."""

    id: str
    job: Job
    frame: tuple[int, int]
    """The aspect ratio that the scene was cropped to, as (width, height)."""
    sent: datetime
    usd: Annotated[float, msgspec.Meta(ge=0, le=MAX_CALL_USD)]
    """The maximum cost until the call is settled, then the actual cost."""
    outcome: Literal["unknown", "unbilled", "composite", "no_image", "refused", "verdict"] = "unknown"
    reason: str = ""
    seconds: float | None = None
    batch: str | None = None
    purpose: Purpose = "dataset"
    sha256: str | None = None
    """The hash of the call's composite."""
    download_failed: bool = False
    """Whether the saved reply has an image URL that could not be fetched. Later runs retry the download."""

    @field_validator("usd", mode="before")
    @classmethod
    def _replace_implausible_amount(cls, usd: object) -> object:
        """Earlier releases recorded unvalidated usage: NaN (written as null), negative amounts, millions."""
        is_implausible = usd is None or (isinstance(usd, int | float) and not 0 <= usd <= MAX_CALL_USD)
        return UNKNOWN_CALL_USD if is_implausible else usd


class Batch(Record):
    """Calls submitted together. `label` is generated here and recorded first; the service assigns `name`."""

    label: str
    generator: str
    model: str | None
    name: str | None = None
    closed: bool = False


class Removal(Record):
    """A `forget` request, as hashes that let later builds recognise its photos without depicting anyone."""

    id: str
    person_ids: list[str]
    photos: list[str]
    fingerprints: list[bytes]
    center_fingerprints: list[bytes] = []
    location_keys: list[str] = []
    clip_ids: list[str] = []
    real_pair_ids: list[str] = []
    is_unmatched: bool = False
    """True if no record in the store matched the person_id."""
    finished: bool = False
