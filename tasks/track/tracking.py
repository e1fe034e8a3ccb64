"""Tracks people through the sampled frames of a segment, and finds the groups that can be moved as a unit."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, count

import numpy as np
import scipy

from ...schemas.vision import Box
from ...vision.analyzed_image import AnalyzedImage
from ...vision.people import get_longest_side, select_foreground
from ..real.views import select_mounts

MIN_RELATIVE_SIZE = 0.2
"""A person's length, as a fraction of the frame's shorter side."""
EDGE_MARGIN = 0.008
"""A box that is nearer to the frame's edge, as a fraction of its size, is cut by it."""
COMPARABLE_SIZE_RATIO = 0.5
"""A person who is smaller than this fraction of another is far behind them."""
TOUCHING_OVERLAP = 0.1
OCCLUDING_OVERLAP = 0.55
"""Of the smaller box. Beyond it one person hides the other, and their tracks could be swapped."""

type TrackedPeople = dict[int, Box]
"""The people of one frame, by track id."""


def track_people(frames: Sequence[AnalyzedImage]) -> list[TrackedPeople]:
    """A track ends when its person is occluded by another or is not detected, so that an id never changes person."""
    from supervision import Detections
    from trackers import CBIoUTracker

    tracker = CBIoUTracker(
        lost_track_buffer=0, minimum_consecutive_frames=1, minimum_iou_threshold_unconfirmed_assoc=0.2
    )
    new_ids = count()
    id_by_tracker_id: dict[int, int] = {}
    tracked = []
    for frame in frames:
        boxes = frame.person_boxes
        detections = Detections(np.array(boxes).reshape(-1, 4), data={"index": np.arange(len(boxes))})
        result = tracker.update(detections)
        people: TrackedPeople = {}
        previous_ids, id_by_tracker_id = id_by_tracker_id, {}
        tracker_ids = [] if result.tracker_id is None else result.tracker_id.tolist()
        for index, tracker_id in zip(result.data.get("index", []), tracker_ids, strict=True):
            box = boxes[index]
            if all(_measure_overlap(box, other) < OCCLUDING_OVERLAP for other in boxes if other != box):
                track_id = previous_ids[tracker_id] if tracker_id in previous_ids else next(new_ids)
                people[track_id] = box
                if tracker_id >= 0:
                    id_by_tracker_id[tracker_id] = track_id
        tracked.append(people)
    return tracked


def list_groups(
    frames: Sequence[AnalyzedImage], tracked: Sequence[TrackedPeople], min_height: float, max_people: int
) -> list[dict[int, list[Box]]]:
    """Return each group's boxes, in a fixed order of its people, by frame index. The most prominent group is first.

    A group is in a frame if its people are whole and in the foreground, and touch nobody outside it.
    """
    groups: dict[tuple[int, ...], dict[int, list[Box]]] = defaultdict(dict)
    for index, (frame, people) in enumerate(zip(frames, tracked, strict=True)):
        clusters = _list_clusters(frame, people, min_height)
        everyone = tuple(sorted(track_id for cluster in clusters for track_id in cluster))
        for track_ids in (everyone, *clusters):
            if 0 < len(track_ids) <= max_people:
                groups[track_ids][index] = [people[track_id] for track_id in track_ids]

    def measure_prominence(group: dict[int, list[Box]]) -> float:
        lengths = [sum(map(get_longest_side, boxes)) for boxes in group.values()]
        return float(np.mean(lengths)) * min(len(group) - 1, 5)

    return sorted(groups.values(), key=measure_prominence, reverse=True)


def _list_clusters(frame: AnalyzedImage, people: TrackedPeople, min_height: float) -> list[tuple[int, ...]]:
    """Return the track ids of each set of touching people who are all usable."""
    boxes = frame.person_boxes
    width, height = frame.size
    foreground = select_foreground(boxes, frame.size, MIN_RELATIVE_SIZE * min(width, height) / height)
    interior = Box(EDGE_MARGIN * width, EDGE_MARGIN * height, (1 - EDGE_MARGIN) * width, (1 - EDGE_MARGIN) * height)
    usable_ids = {
        box: track_id
        for track_id, box in people.items()
        if box in foreground
        and all(part.intersect(interior) == part for part in (box, *select_mounts(frame, [box])))
        and get_longest_side(box) >= min_height
    }
    is_touching = np.zeros((len(boxes), len(boxes)), bool)
    for first, second in combinations(range(len(boxes)), 2):
        is_touching[first, second] = _measure_overlap(boxes[first], boxes[second]) > TOUCHING_OVERLAP
    cluster_count, labels = scipy.sparse.csgraph.connected_components(is_touching, directed=False)
    clusters = ([boxes[index] for index in np.flatnonzero(labels == label)] for label in range(cluster_count))
    return [
        tuple(sorted(usable_ids[box] for box in cluster)) for cluster in clusters if usable_ids.keys() >= {*cluster}
    ]


def _measure_overlap(first: Box, second: Box) -> float:
    """Return the intersection as a fraction of the smaller box, or 0 if one person is far behind the other."""
    lengths = sorted(map(get_longest_side, (first, second)))
    if lengths[0] < COMPARABLE_SIZE_RATIO * lengths[1]:
        return 0
    return max(first.compute_fraction_inside(second), second.compute_fraction_inside(first))
