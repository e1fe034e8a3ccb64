"""Splits a clip at its cuts, and chooses the frames on which networks run. No network runs here."""

from array import array
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from ...schemas.vision import Floats

if TYPE_CHECKING:
    from .decode import VideoDecoder

SCAN_SIDE = 128
SCAN_RATE = 15
"""Frames per second. A clip with a higher rate is scanned on a subset of its frames."""
SEGMENT_SECONDS = 6
MIN_SEGMENT_SECONDS = 0.7
SAMPLE_RATE = 6
MAX_SAMPLES = 24
CONTEXT_SECONDS = 48
CONTEXT_INTERVAL_SECONDS = 8
SEGMENTS_PER_PAIR = 3
"""A clip is abandoned after this many segments for each requested pair."""


class Segment(NamedTuple):
    """A few seconds of one shot."""

    sample_times: list[float]
    """The frames in which people are tracked."""
    context_times: list[float]
    """Sparse frames from the rest of the shot, which may show what the people occlude."""
    motion: float


def plan_segments(decoder: VideoDecoder, pair_count: int) -> list[Segment]:
    """Return the segments to analyse, in order of priority.

    The clip is divided into `pair_count` strata. The segment with the most motion in each comes first, then the next.
    """
    times, motion, cuts = _scan_clip(decoder)
    shots = zip(np.split(times, cuts), np.split(motion, cuts), strict=True)
    segments = [segment for shot in shots for segment in _split_shot(*shot)]
    strata = [
        sorted((segments[index] for index in indices), key=lambda segment: -segment.motion)
        for indices in np.array_split(np.arange(len(segments)), pair_count)
    ]
    ranked = [segment for rank in zip_longest(*strata) for segment in rank if segment]
    return ranked[: SEGMENTS_PER_PAIR * pair_count]


def _scan_clip(decoder: VideoDecoder) -> tuple[Floats, Floats, list[int]]:
    """Return the time and the fraction of changed pixels of each scanned frame, and the indices of the cuts."""
    from scenedetect import AdaptiveDetector, FrameTimecode

    detector = AdaptiveDetector(min_scene_len=3)
    times = array("d")
    motion = array("d")
    cuts: list[int] = []
    previous = None
    for time, frame in decoder.iterate_frames():
        if times and time - times[-1] < 0.9 / SCAN_RATE:
            continue
        pixels = cv2.resize(decoder.convert_frame(frame, SCAN_SIDE, tone_map=False), (SCAN_SIDE, SCAN_SIDE // 2))
        timecode = FrameTimecode(len(times), float(SCAN_RATE))
        cuts += [cut.frame_num for cut in detector.process_frame(timecode, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))]
        times.append(time)
        motion.append(0 if previous is None else float((cv2.absdiff(pixels, previous) > 12).mean()))
        previous = pixels
    return np.array(times), np.array(motion), cuts


def _split_shot(times: Floats, motion: Floats) -> list[Segment]:
    duration = times[-1] - times[0]
    if duration < MIN_SEGMENT_SECONDS:
        return []
    context_grid = _select_nearest(times, np.arange(times[0], times[-1], CONTEXT_INTERVAL_SECONDS))
    segment_indices = ((times - times[0]) / duration * max(round(duration / SEGMENT_SECONDS), 1) - 1e-9).astype(int)
    boundaries = np.flatnonzero(np.diff(segment_indices)) + 1
    segments = []
    for segment_times, segment_motion in zip(np.split(times, boundaries), np.split(motion, boundaries), strict=True):
        start, end = segment_times[0], segment_times[-1]
        sample_count = min(round((end - start) * SAMPLE_RATE) + 1, MAX_SAMPLES)
        distances = np.maximum(start - context_grid, context_grid - end)
        segments.append(
            Segment(
                sample_times=_select_nearest(segment_times, np.linspace(start, end, sample_count)).tolist(),
                context_times=context_grid[(distances > 0) & (distances < CONTEXT_SECONDS)].tolist(),
                motion=float(segment_motion[1:].sum()),
            )
        )
    return segments


def _select_nearest(times: Floats, requested_times: Floats) -> Floats:
    """Return the distinct elements of the ascending `times` that are nearest to `requested_times`."""
    return times[np.unique(np.interp(requested_times, times, np.arange(len(times))).round().astype(int))]
