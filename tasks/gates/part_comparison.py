"""Compares two people body part by body part, so that the result does not depend on their poses."""

from functools import cached_property

import numpy as np

from ...models.probes import compute_logits
from ...schemas.vision import Floats
from ...vision.operations import to_lab, to_uint8
from ...vision.person_patches import REGIONS, PersonPatches

BLACK_OFFSET = 16
"""Added to colours before division, so that noise in dark pixels is not measured as a change of lighting."""
LAB_WEIGHTS = (0.6, 1, 1)
"""Lightness counts less, because it varies with the pose."""
FULL_REGION_AREA = 4
"""In patches. A region that either image shows less of counts proportionally less."""


class PartComparison:
    def __init__(self, source: PersonPatches, target: PersonPatches) -> None:
        self._people = source, target
        self.cosines: Floats = source.features[source.on_person] @ target.features[target.on_person].T
        """(source patches, target patches) float, from -1 to 1."""

    @cached_property
    def log_gain(self) -> Floats:
        """(3,) float: the natural logarithm of target over source brightness per channel, on matching patches."""
        source_colours, target_colours = (person.colours[person.on_person] for person in self._people)
        is_mutual = (self.cosines >= self.cosines.max(1, keepdims=True) - 0.03) & (
            self.cosines >= self.cosines.max(0) - 0.03
        )
        source_indices, target_indices = np.nonzero(is_mutual)
        first = source_colours[source_indices] + BLACK_OFFSET
        second = target_colours[target_indices] + BLACK_OFFSET
        # Bright patches are the most informative, unless they are clipped.
        weights = np.where(np.maximum(first, second).max(1) < 245 + BLACK_OFFSET, 1, 0.1) * (first + second).mean(1)
        return np.log(weights @ second / (weights @ first))

    @cached_property
    def match_logit(self) -> float:
        """The log odds that both show the same person in the same clothes."""
        return float(np.diff(compute_logits("identity", self.describe_differences()))[0])

    def get_shared_area(self, region: int) -> float:
        """Return the area of `region`, an index in REGIONS, in the image that shows less of it, in patches."""
        return float(min(person.region_areas[region].sum() for person in self._people))

    def compute_colour_distance(self, region: int) -> float:
        """Return the mean distance from a patch of `region` to the nearest colour in the other image's region."""
        source_weights, target_weights = (person.region_weights[region] for person in self._people)
        return max(
            source_weights @ (self._colour_distances + 20 * (1 - target_weights / target_weights.max())).min(1),
            target_weights @ (self._colour_distances.T + 20 * (1 - source_weights / source_weights.max())).min(1),
        )

    def describe_differences(self) -> Floats:
        """Return the input of the `identity` probe. Only the regions that both images show contribute."""
        source, target = self._people
        source_colours, target_colours = self._colours
        differences = [
            abs(self.log_gain.mean()),
            np.ptp(self.log_gain),
            max(self.cosines.max(1).mean(), self.cosines.max(0).mean()),
        ]
        for region in range(len(REGIONS)):
            source_weights = source.region_weights[region]
            target_weights = target.region_weights[region]
            mean_distance = np.linalg.norm(source_weights @ source_colours - target_weights @ target_colours)
            cosine = max(source_weights @ self.cosines.max(1), target_weights @ self.cosines.max(0))
            outfit_cosine = source.outfit_embeddings[region] @ target.outfit_embeddings[region]
            values = 1, np.log1p(mean_distance), np.log1p(self.compute_colour_distance(region)), cosine, outfit_cosine
            differences += [min(self.get_shared_area(region) / FULL_REGION_AREA, 1) * value for value in values]
        return np.array(differences, np.float32)

    @cached_property
    def _colours(self) -> tuple[Floats, Floats]:
        """The weighted CIELAB colours of both people's patches. The source's are relit like the target's."""
        source_colours, target_colours = (person.colours[person.on_person] for person in self._people)
        brightness = self.log_gain.mean()
        gain = np.exp(np.clip(brightness, -0.7, 0.5) + (self.log_gain - brightness).clip(-0.2, 0.2))
        relit_colours = (source_colours + BLACK_OFFSET) * gain - BLACK_OFFSET
        return _convert_to_lab(relit_colours) * LAB_WEIGHTS, _convert_to_lab(target_colours) * LAB_WEIGHTS

    @cached_property
    def _colour_distances(self) -> Floats:
        source_colours, target_colours = self._colours
        return np.linalg.norm(source_colours[:, None] - target_colours, axis=-1)


def _convert_to_lab(colours: Floats) -> Floats:
    """Convert (n, 3) RGB from 0 to 255 to (n, 3) float32 CIELAB."""
    return to_lab(to_uint8(colours)[None])[0]
