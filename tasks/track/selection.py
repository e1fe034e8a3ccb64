"""Selects the pairs of frames in one segment. This is the part of the stage that a Ray worker runs."""

from typing import Any, NamedTuple

import numpy as np

from ...schemas.errors import InvalidInputError
from ...schemas.reasons import SkipCode
from ...schemas.settings import ScreeningSettings, Thresholds
from ...schemas.vision import Floats
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import resize_image, to_lab
from ..real.drafts import SelectedPair
from ..real.views import View
from ..screen.checks import is_portrait
from ..screen.content import UNSAFE_CODES, find_content_error, list_content_flags
from .pairing import GroupPairer
from .tracking import list_groups, track_people

MAX_GROUPS = 3
SHORTLIST_SIZE = 7
"""Frames of a group that are segmented."""
NEIGHBOUR_COUNT = 4
MIN_RELATIVE_SHARPNESS = 0.8
MIN_MASK_FILL = 0.15
"""Of the box. A smaller mask is a failed segmentation."""
FAILURES = {
    SkipCode.NO_PERSON: "no person found",
    SkipCode.UPPER_BODY: "nobody is whole, unoccluded and at least screening.min_person_height tall in two frames",
    SkipCode.BLURRED: "blurred: the people are under screening.min_sharpness in all but one frame",
    SkipCode.NO_POSE_CHANGE: "no change of pose reaches video.min_pose_change",
    SkipCode.NO_BACKGROUND: "no frame has a background without damage or a trace of its people, and passes the gates",
}
"""In the order of the checks."""


class SegmentRequest(NamedTuple):
    sample_count: int
    """The number of leading frames that are samples. The others are context."""
    pair_count: int
    min_pose_change: float
    limits: ScreeningSettings
    thresholds: Thresholds


class SegmentResult(NamedTuple):
    pairs: list[SelectedPair]
    failure: SkipCode
    """The key of FAILURES that explains an empty `pairs`."""
    content_flags: list[SkipCode | None]
    """One for each screened frame, however many groups it shows."""


def select_segment_pairs(*arguments: Any) -> SegmentResult:
    """`arguments` are the frames, then a `SegmentRequest`."""
    *frames, request = arguments
    samples = frames[: request.sample_count]
    limits = request.limits
    groups = list_groups(samples, track_people(samples), limits.min_person_height, limits.max_people)
    failure = SkipCode.UPPER_BODY if any(frame.person_boxes for frame in samples) else SkipCode.NO_PERSON
    pairs: list[SelectedPair] = []
    flags: dict[int, SkipCode | None] = {}
    for group in groups[:MAX_GROUPS]:
        if len(pairs) < request.pair_count:
            try:
                views = {index: View(frames[index], boxes) for index, boxes in group.items()}
                pairs += _select_group_pairs(frames, _select_sharp_views(views, limits), pairs, flags, request)
            except InvalidInputError as error:
                failure = max(failure, error.code, key=list(FAILURES).index)
    return SegmentResult(pairs, failure, list(flags.values()))


def _select_group_pairs(
    frames: list[AnalyzedImage],
    views: dict[int, View],
    earlier: list[SelectedPair],
    flags: dict[int, SkipCode | None],
    request: SegmentRequest,
) -> list[SelectedPair]:
    """Try a shortlist of `views` and, if the segment still has no pair, the neighbours of its best target."""
    pairer = GroupPairer(frames, request.sample_count, request.min_pose_change, request.thresholds)
    shortlist = _shortlist_views(views)
    used_targets = {pair.target_index for pair in earlier}
    targets = pairer.add_views(_screen_views(shortlist, request.limits, flags))
    targets = [target for target in targets if target not in used_targets]
    _require(bool(targets), SkipCode.NO_POSE_CHANGE)
    pairs = pairer.select_pairs(targets, request.pair_count - len(earlier), allow_flawed=not earlier)
    if not pairs and not earlier and (near_miss := pairer.find_near_miss()) is not None:
        indices = sorted(views.keys() - shortlist.keys(), key=lambda index: (abs(index - near_miss), index))
        neighbours = {index: views[index] for index in indices[:NEIGHBOUR_COUNT] if _is_whole(views[index])}
        targets = pairer.add_views(_screen_views(neighbours, request.limits, flags))
        pairs = pairer.select_pairs(targets, request.pair_count, allow_flawed=True)
    _require(bool(pairs), SkipCode.NO_BACKGROUND)
    return pairs


def _select_sharp_views(views: dict[int, View], limits: ScreeningSettings) -> dict[int, View]:
    _require(len(views) > 1, SkipCode.UPPER_BODY)
    sharpness = np.array([view.sharpness for view in views.values()])
    threshold = max(limits.min_sharpness, MIN_RELATIVE_SHARPNESS * float(np.median(sharpness)))
    sharp_views = {index: view for index, view in views.items() if view.sharpness >= threshold}
    _require(len(sharp_views) > 1, SkipCode.BLURRED)
    return sharp_views


def _shortlist_views(views: dict[int, View]) -> dict[int, View]:
    """Return up to SHORTLIST_SIZE views of whole people, by farthest-point sampling on their crops."""
    indices = list(views)
    descriptors = np.array([_describe_crops(views[index]) for index in indices])
    distances = np.linalg.norm(descriptors[:, None] - descriptors, axis=2)
    order = [int(distances.sum(1).argmax())]
    while len(order) < min(SHORTLIST_SIZE, len(indices)):
        nearest = distances[order].min(0)
        nearest[order] = -1
        order.append(int(nearest.argmax()))
    shortlist = {indices[rank]: views[indices[rank]] for rank in order if _is_whole(views[indices[rank]])}
    _require(len(shortlist) > 1, SkipCode.UPPER_BODY)
    return shortlist


def _screen_views(
    views: dict[int, View], limits: ScreeningSettings, flags: dict[int, SkipCode | None]
) -> dict[int, View]:
    """Return `views` without the flagged frames, or none if half are flagged. Add each frame's flag to `flags`."""
    unflagged = {}
    for index, view in views.items():
        error = find_content_error(list_content_flags(view.image, "person", UNSAFE_CODES), limits)
        flags[index] = error.code if error else None
        if not error:
            unflagged[index] = view
    return unflagged if 2 * len(unflagged) > len(views) else {}


def _describe_crops(view: View) -> Floats:
    """Return a vector that changes with the pose, without running a network."""
    parts = []
    for box in view.people:
        crop = to_lab(resize_image(view.image.pixels[box.slices], (12, 24)))
        parts += [crop.ravel() / 17, 20 * np.log([box.width / box.height, box.height])]
    return np.concatenate(parts)


def _is_whole(view: View) -> bool:
    image = view.image
    is_at_edge = any(mask[[0, -1]].any() or mask[:, [0, -1]].any() for mask in view.person_masks)
    is_segmented = all(
        mask.sum() >= MIN_MASK_FILL * box.area for box, mask in zip(view.people, view.person_masks, strict=True)
    )
    return (
        is_segmented
        and not is_at_edge
        and not (view.people == image.subjects and any(is_portrait(image, box) for box in view.people))
    )


def _require(condition: bool, code: SkipCode) -> None:
    if not condition:
        raise InvalidInputError(code, FAILURES[code])
