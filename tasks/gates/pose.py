"""Gate: the people are upright or supported, and in balance."""

from collections.abc import Iterator

import numpy as np

from ...vision.analyzed_image import AnalyzedImage
from .base import Gate, GateMeasurement, Triplet, compute_limit_score, select_lowest_score
from .correspondence import PersonCorrespondence
from .person_crop import PersonCrop
from .support_surface import has_detected_seat, has_seat

MAX_TILT_DEGREES = 125
"""A lying person is at about 90."""
TILT_DEGREES = (25, 35)
MAX_OVERHANGS = (0.26, 0.13)
"""In person heights, at each of TILT_DEGREES. An upright person in mid-stride overhangs too."""
MAX_KEPT_DEFORMATION = 4
"""In pixels of a ScaledCrop."""


def measure_pose(triplet: Triplet) -> GateMeasurement:
    return select_lowest_score(
        finding
        for correspondence in triplet.correspondences
        for finding in _measure_person(correspondence, triplet.background)
    )


def _measure_person(correspondence: PersonCorrespondence, background: AnalyzedImage) -> Iterator[GateMeasurement]:
    source = correspondence.source
    target = correspondence.target
    tilt = _compute_tilt(target)
    if _compute_tilt(source) < MAX_TILT_DEGREES:  # a handstand may stay a handstand
        yield GateMeasurement(
            compute_limit_score(2 * tilt - MAX_TILT_DEGREES, MAX_TILT_DEGREES),
            f"Tilt of the body: {tilt:.0f} degrees from upright.",
        )
    if (target.is_truncated("bottom") and not target.has_visible_feet) or has_seat(target, background):
        return
    centre_x = np.nonzero(target.mask)[1].mean()
    overhang = max(target.contact_box.left - centre_x, centre_x - target.contact_box.right, 0) / target.size
    yield GateMeasurement(
        compute_limit_score(overhang, float(np.interp(tilt, TILT_DEGREES, MAX_OVERHANGS))),
        f"The centre of the body lies {overhang:.0%} of its height beyond its support.",
    )
    may_be_seated = source.is_compact and not source.is_truncated("bottom")
    if may_be_seated and has_detected_seat(source, source.image, 0.7) and _keeps_pose(correspondence):
        yield GateMeasurement(0.25, "The person has the source's seated pose, and there is no seat at that position.")


def _keeps_pose(correspondence: PersonCorrespondence) -> bool:
    return correspondence.overlay is not None and correspondence.overlay.deformation < MAX_KEPT_DEFORMATION


def _compute_tilt(person: PersonCrop) -> float:
    """Return the angle, from 0 to 180 degrees, between the vertical and the line from the lower body to the head."""
    x, y = person.patches.locate_parts("head") - person.patches.locate_parts("torso", "thighs", "shins", "feet")
    return float(np.degrees(np.arctan2(abs(x), -y)))


GATE = Gate("pose", measure_pose, "Give each person a natural, balanced pose, resting on the ground or on a seat.")
