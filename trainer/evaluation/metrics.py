"""The label, direction and model roles of each metric."""

from typing import NamedTuple


class Metric(NamedTuple):
    label: str
    description: str
    higher_is_better: bool
    roles: tuple[str, ...]
    is_percent: bool = False

    def format_value(self, value: float | None) -> str:
        if value is None:
            return "not measured"
        return f"{value:.1f}%" if self.is_percent else f"{value:.3f}"


GATE_ROLES = ("people", "masks", "appearance")
FAILURE_GATES = {"bm": "background_match", "pce": "person_count", "bd": "body", "bl": "background_leak"}
"""The gate that detects each of InsHuman's four failure types."""

INSHUMAN_METRICS = {
    "ids": Metric("IDS", "face similarity", True, ("faces",)),
    "fr": Metric("FR", "any of the four failures", False, GATE_ROLES, True),
    "bm": Metric("BM", "background mismatch", False, ("people", "masks"), True),
    "pce": Metric("PCE", "person count error", False, ("people",), True),
    "bd": Metric("BD", "body distortion", False, GATE_ROLES, True),
    "bl": Metric("BL", "background leakage", False, GATE_ROLES, True),
}
TELEPORTRAITS_METRICS = {
    "clip_t": Metric("CLIP-T", "the output against its prompt", True, ("clip",)),
    "person_rate": Metric("Person", "outputs with a new person", True, ("people",), True),
    "lpips": Metric("LPIPS", "change of the scene outside the people", False, ("lpips", "people", "masks")),
    "clip_i": Metric("CLIP-I", "the people against the source's", True, ("clip", "people")),
    "dino": Metric("DINO", "the people against the source's", True, ("dino", "people")),
    "vlm_s": Metric("VLM-S", "the judge on the subject, 1 to 5", True, ("judge",)),
    "vlm_t": Metric("VLM-T", "the judge on the prompt, 1 to 5", True, ("judge",)),
    "vlm_bg": Metric("VLM-BG", "the judge on the background, 1 to 5", True, ("judge",)),
}
METRICS = INSHUMAN_METRICS | TELEPORTRAITS_METRICS
