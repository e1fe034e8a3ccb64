"""The results that the commands return, and print with --json."""

from datetime import datetime

from pydantic import BaseModel, Field

from .reasons import SkipCode


class SkippedInput(BaseModel):
    input: str
    code: SkipCode
    reason: str
    photo_id: str | None = Field(default=None, exclude=True, repr=False)
    """Of the photo that the input holds, or held when it was last readable."""


class LostMatch(BaseModel):
    """A match that gave no composite."""

    person: str
    scene: str
    reason: str


class PlannedMatch(BaseModel):
    """A match that a build would send to the generator. `person` and `scene` are origins."""

    person: str
    scene: str
    split: str


class GateYield(BaseModel):
    passed: int = 0
    failed: int = 0
    not_checked: int = 0


class PairCounts(BaseModel):
    """Counts over all pairs of a version."""

    accepted: dict[str, int]
    rejected: int
    pending: int
    gates: dict[str, GateYield]
    store_spent_usd: float
    usd_per_accepted_pair: float | None


class Estimate(BaseModel):
    calls: int
    usd: float
    max_usd: float
    seconds: float
    disk_bytes: int
    judge_calls: int = 0
    """An upper bound, for new and stored pairs: the judge is not asked about a pair that fails a free gate."""
    judge_usd: float = 0
    """The judge's part of `usd`."""


class Flips(BaseModel):
    """Counts of the previous version's pairs whose status changed."""

    accepted: int = 0
    rejected: int = 0
    """Pairs that were accepted, and are now rejected or pending."""


class BuildResult(PairCounts):
    version: str | None
    changed: bool
    flipped: Flips = Flips()
    store: str
    people: int = 0
    scenes: int = 0
    clips: int = 0
    skipped: list[SkippedInput] = []
    lost: list[LostMatch] = []
    warnings: list[str] = []
    """Complete sentences about the inputs: unused columns, and what the split could not compare."""
    calls: int
    spent_usd: float
    stopped: str | None = None
    fruitless: str | None = None
    """The reason, if every new item in this run failed."""
    notice: str | None = None
    """Set if the build pays again for photos that have a composite from another seed, model or generator."""
    calls_in_batches: int
    remaining_calls: int = 0
    remaining_usd: float = 0
    contact_sheet: str | None
    unchecked_criteria: list[str] = []
    """The criteria that neither a gate nor the judge checks with these settings."""
    estimate: Estimate | None = None
    """Set by a dry run, as is `matches`."""
    matches: list[PlannedMatch] = []


class ErasedPhoto(BaseModel):
    input: str
    mask: str
    background: str
    people: int


class EraseResult(BaseModel):
    erased: list[ErasedPhoto]
    skipped: list[SkippedInput]


class ExportResult(BaseModel):
    version: str
    format: str
    out: str
    pairs: int
    cutouts_left_out: int = 0
    withheld: int = 0
    """Pairs that are left out because of a licence or a provider's safety block."""
    files: list[str]
    """The written files. For a trainer's layout, the files of individual pairs are omitted."""


class VersionSummary(BaseModel):
    version: str
    parent: str | None
    created: datetime
    train: int
    test: int
    rejected: int
    bytes: int
    redacted: bool


class VersionList(BaseModel):
    store: str
    versions: list[VersionSummary]


class PairChange(BaseModel):
    pair_id: str
    before: str
    after: str
    gates: list[str]
    """The names of the gates whose status differs."""
    fields: list[str]


class DiffResult(BaseModel):
    old: str
    new: str
    added: list[str] = []
    removed: list[str] = []
    rejudged: list[PairChange] = []
    changed: list[PairChange] = []


class FileProblem(BaseModel):
    file: str
    problem: str
    used_as: list[str] = []


class VerifyResult(BaseModel):
    versions: list[str]
    files: int
    problems: list[FileProblem]


class ForgetResult(BaseModel):
    removed: bool
    """False for a preview, which removes nothing."""
    photos: list[str]
    composites: int
    pairs: list[str]
    versions: list[str]
    out_of_reach: list[str]
