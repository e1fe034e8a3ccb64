"""Plots for the dataset card: gate scores, and the group size, scale and position in accepted pairs."""

import io
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..schemas.pairs import Pair

BIN_COUNT = 20
PASS_COLOUR = "#3b7ea8"
FAIL_COLOUR = "#c9483d"


def render_score_plot(pairs: Iterable[Pair], thresholds: Mapping[str, float]) -> bytes | None:
    """Return a PNG with one score histogram per gate, each normalised separately, or None if there are no scores."""
    counts: dict[str, list[list[int]]] = defaultdict(lambda: [[0] * BIN_COUNT, [0] * BIN_COUNT])
    for gate in (gate for pair in pairs for gate in pair.gates):
        if gate.score is not None:
            failed_counts, passed_counts = counts[gate.name]
            histogram = passed_counts if gate.status == "pass" else failed_counts
            histogram[min(int(gate.score * BIN_COUNT), BIN_COUNT - 1)] += 1
    if not counts:
        return None
    names = sorted(counts, reverse=True)
    edges = np.linspace(0, 1, BIN_COUNT + 1)
    height = 0.9 + 0.36 * len(counts)
    figure = _create_figure(height)
    axes = figure.add_axes((0.19, 0.5 / height, 0.78, 1 - 0.9 / height))
    for row, name in enumerate(names):
        failed_heights, total_heights = row + 0.85 * np.cumsum(counts[name], 0) / np.sum(counts[name], 0).max()
        axes.stairs(total_heights, edges, baseline=row, fill=True, color=PASS_COLOUR, linewidth=0)
        axes.stairs(failed_heights, edges, baseline=row, fill=True, color=FAIL_COLOUR, linewidth=0)
    rows = np.arange(len(names))
    axes.hlines(rows, 0, 1, "#ccc", linewidth=0.6)
    axes.vlines([thresholds[name] for name in names], rows, rows + 0.85, "black")
    axes.set_yticks(rows + 0.4, names)
    axes.set(xlim=(-0.01, 1.01), xlabel="score", title="Passed (blue), failed (red) and the threshold")
    return _encode_png(figure)


def render_coverage_plot(pairs: Iterable[Pair]) -> bytes | None:
    group_sizes, heights, centres_x, centres_y = (array("f") for _ in range(4))
    for pair in pairs:
        if pair.status == "accepted" and pair.size:
            group_sizes.append(len(pair.person_boxes))
            for left, top, right, bottom in pair.person_boxes:
                heights.append((bottom - top) / pair.size[1])
                centres_x.append((left + right) / 2 / pair.size[0])
                centres_y.append((top + bottom) / 2 / pair.size[1])
    if not heights:
        return None
    figure = _create_figure(2.9)
    size_axes, scale_axes, position_axes = figure.subplots(
        1, 3, gridspec_kw={"left": 0.08, "right": 0.98, "bottom": 0.18, "wspace": 0.3}
    )
    size_bins = np.arange(1, max(max(group_sizes), 4) + 1)
    size_axes.bar(size_bins, np.bincount(np.array(group_sizes, int), minlength=5)[1:], color=PASS_COLOUR)
    size_axes.set(
        title="Group size", xlabel="people in the target", ylabel="pairs", xticks=size_bins[:: len(size_bins) // 9 + 1]
    )
    scale_axes.stairs(*np.histogram(np.clip(heights, 0, 1), BIN_COUNT, (0, 1)), fill=True, color=PASS_COLOUR)
    scale_axes.set(title="Person scale", xlabel="fraction of the image height", ylabel="people")
    position_axes.imshow(np.histogram2d(centres_y, centres_x, 12, [(0, 1), (0, 1)])[0], "Blues", extent=(0, 1, 1, 0))
    position_axes.set(title="Position", xlabel="where their middle is")
    for axes in (size_axes, scale_axes):
        axes.yaxis.get_major_locator().set_params(integer=True, nbins=5)
    return _encode_png(figure)


def _create_figure(height: float) -> Any:
    from matplotlib.figure import Figure  # imported lazily: it takes 0.5 s and only publishing needs it

    return Figure((9, height), dpi=100)


def _encode_png(figure: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return file.getvalue()
