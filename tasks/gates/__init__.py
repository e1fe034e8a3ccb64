"""Quality gates, one per module. A gate returns a score, and its threshold in the settings decides the status."""

from ...models.presets import Models
from ...schemas.errors import MissingWeightsError, get_first_line
from ...schemas.pairs import GateResult
from ...schemas.settings import Thresholds
from . import (
    alignment,
    background_leak,
    background_match,
    body,
    copy,
    erasure,
    identity,
    lighting,
    person_count,
    perspective,
    pose,
)
from .base import Gate, Triplet

REVISION = 7
"""Increment when a gate's scores change. Stored composites are then rescored without a paid call."""

SCENE_GATES = (alignment.GATE, background_match.GATE, pose.GATE, lighting.GATE, perspective.GATE)
"""A composite that fails only these gates is invalid as a target but valid as a source."""
ERASURE = erasure.GATE


def list_people_gates(generator: str | None = None) -> list[Gate]:
    """Return the gates that both paths require. `copy` is omitted for `cutout`, which always pastes."""
    return [
        person_count.GATE,
        identity.GATE,
        body.GATE,
        background_leak.GATE,
        *([] if generator == "cutout" else [copy.GATE]),
    ]


def list_forward_gates(generator: str | None = None) -> list[Gate]:
    return [*list_people_gates(generator), *SCENE_GATES]


HINTS = {gate.name: gate.hint for gate in list_forward_gates()}


def run_gate(gate: Gate, triplet: Triplet, thresholds: Thresholds) -> GateResult:
    try:
        score, reason = triplet.measure_once(gate.measure)
    except MissingWeightsError, OSError:
        raise  # an error of the environment, not of this triplet
    except Exception as error:
        reason = f"The gate raised {type(error).__name__}: {get_first_line(error)}."
        return GateResult(name=gate.name, status="not_checked", score=None, reason=reason)
    return GateResult(name=gate.name, status="pass", score=round(float(score), 4), reason=reason).apply_threshold(
        thresholds
    )


def list_unchecked_criteria(models: Models) -> list[str]:
    """Return the criteria for which no gate has a rule with `models`."""
    criteria = [] if models.has_role("faces") else ["face identity"]
    return [*criteria, "joint angles", "hands and fingers"]
