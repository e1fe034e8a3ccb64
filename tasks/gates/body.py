"""Gate: no limb or head is missing, extra or deformed. The target's anatomy is judged by itself, in any pose."""

from collections.abc import Iterator

from ...schemas.text import format_count
from ...schemas.vision import Box
from .anatomy import measure_anatomy
from .base import Gate, GateMeasurement, Triplet, select_lowest_score
from .correspondence import PersonCorrespondence

MIN_HEAD_FRACTION = 0.012
"""Of the body's area. A head is about 0.08."""


def measure_body(triplet: Triplet) -> GateMeasurement:
    findings = list(_measure_face_count(triplet))
    for correspondence in triplet.correspondences:
        findings.extend(_measure_person(correspondence))
    return select_lowest_score(findings)


def _measure_person(correspondence: PersonCorrespondence) -> Iterator[GateMeasurement]:
    source = correspondence.source
    target = correspondence.target
    yield measure_anatomy(source.patches, target.patches)
    # The frame may cut through the head of a person at the source's edge.
    is_at_edge = source.is_truncated("left") != source.is_truncated("right")
    if not is_at_edge and source.patches.compute_part_fraction("head") > 2 * MIN_HEAD_FRACTION:
        head_fraction = target.patches.compute_part_fraction("head")
        yield GateMeasurement(
            min(head_fraction / MIN_HEAD_FRACTION / 2, 1), f"The head is {head_fraction:.1%} of the visible body."
        )


def _measure_face_count(triplet: Triplet) -> Iterator[GateMeasurement]:
    """Detect extra faces. The source's count allows for a carried child or a face printed on a shirt."""
    source = triplet.source
    people = triplet.inserted
    if not triplet.target.models.has_role("faces"):
        return
    new_faces = [
        face.box for face in triplet.target.faces if triplet.change_map.compute_changed_fraction(face.box) > 0.5
    ]
    target_count = _count_faces_at_shoulders(new_faces, people)
    source_count = _count_faces_at_shoulders([face.box for face in source.faces], source.subjects)
    if target_count > max(source_count, len(people)):
        yield GateMeasurement(0.25, f"Detected {target_count} faces on {format_count(len(people), 'body', 'bodies')}.")


def _count_faces_at_shoulders(faces: list[Box], people: list[Box]) -> int:
    def is_at_shoulders(face: Box, person: Box) -> bool:
        shoulders = person._replace(bottom=person.top + 0.3 * person.height).expand(0.08 * person.height)
        return face.height > 0.06 * person.height and face.compute_fraction_inside(shoulders) > 0.8

    return len([face for face in faces if any(is_at_shoulders(face, person) for person in people)])


GATE = Gate("body", measure_body, "Give each person one head, two arms and two legs, whole and in proportion.")
