"""What matching knows about a photo, and the cost of putting a people photo into a scene."""

import numpy as np
from pydantic import Field

from ...models.activities import classify_place, rate_places
from ...schemas.records import Record
from ...schemas.vision import Box
from ...vision.analyzed_image import AnalyzedImage
from ...vision.ground import find_ground
from ...vision.operations import limit_size, to_lab

MIN_SUITABILITY = 0.6
"""From this value on, a place costs nothing."""
UNSUITABLE_COST = 30
"""Of a place whose suitability is 0."""
MAX_CROP_FRACTION = 0.4
"""Of the image's area. People who need a larger crop dominate the whole image, which screening has embedded."""


class SceneFeatures(Record):
    light: tuple[float, float, float]
    """The mean CIELAB colour."""
    colourfulness: float
    room: float
    """The fraction of the image that is unoccupied ground."""
    skyline: float
    """The highest row of ground, from 0 at the top to 1. It decreases as the camera pitches down."""
    places: dict[str, float] = Field(default_factory=dict)
    """For a scene, the probability that it shows each place. For a people photo, that each place suits its people."""


def compute_scene_features(image: AnalyzedImage) -> SceneFeatures:
    colours = to_lab(limit_size(image.pixels, 64)).reshape(-1, 3)
    ground = find_ground(image)
    return SceneFeatures(
        light=tuple(colours.mean(0).tolist()),
        colourfulness=float(colours[:, 1:].std(0).sum()),
        room=float(ground.mean()),
        skyline=float(ground.any(1).argmax() / len(ground)) if ground.any() else 1,
        places=_describe_places(image),
    )


def compute_match_cost(person: SceneFeatures, scene: SceneFeatures) -> float:
    """Return 0 for an ideal scene. A cost of 1 equals that of using a scene once more."""
    colour_distance = float(np.linalg.norm(np.subtract(person.light, scene.light) / [60, 40, 40]))
    is_greyscale_mismatch = (person.colourfulness < 4) != (scene.colourfulness < 4)
    colour_cost = min(colour_distance, 1) * 0.6
    horizon_cost = abs(person.skyline - scene.skyline) * 0.6
    greyscale_cost = 0.5 if is_greyscale_mismatch else 0
    ground_cost = max(1 - scene.room / 0.1, 0) * 0.7
    place_cost = max(1 - compute_suitability(person, scene) / MIN_SUITABILITY, 0) ** 2 * UNSUITABLE_COST
    return colour_cost + horizon_cost + greyscale_cost + ground_cost + place_cost


def compute_suitability(person: SceneFeatures, scene: SceneFeatures) -> float:
    """Return the probability that `scene` suits what the people wear and do, or 1 if either was not classified."""
    if not person.places or not scene.places:
        return 1
    return sum(person.places[place] * probability for place, probability in scene.places.items())


def _describe_places(image: AnalyzedImage) -> dict[str, float]:
    if not image.models.has_role("content"):
        return {}
    classifier = image.models.content
    if not image.subjects:
        return classify_place(classifier.embed(image.pixels))
    box = Box.enclose(image.subjects)
    margin = max(box.height - box.width, 0) / 2  # a square is not distorted, and includes skis or a bicycle
    crop_box = box._replace(left=box.left - margin, right=box.right + margin).expand(0.1 * box.height)
    crop = image.pixels[crop_box.slices]
    return rate_places(classifier.embed(crop if crop.size < MAX_CROP_FRACTION * image.pixels.size else image.pixels))
