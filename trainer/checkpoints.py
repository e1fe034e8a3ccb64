"""A run's output directory: its recorded settings and its checkpoint."""

from pathlib import Path
from typing import Any

import torch

from ..schemas.errors import UsageError
from ..schemas.training import LORA_FILE, RUN_FILE, TrainingRun, read_run
from ..storage.backends.local import LocalBackend

CHECKPOINT_FILE = "checkpoint.pt"
TEMPORARY_FILE = ".partial"
MUTABLE_SETTINGS = {"steps", "device", "gradient_checkpointing", "checkpoint_every", "validate_every", "samples"}
MUTABLE_SETTINGS |= {"validation_pairs", "sample_steps", "model", "compile", "max_memory_gb"}
"""The settings that may differ when a run is resumed."""


def check_output_directory(directory: Path, run: TrainingRun) -> None:
    """Raise `UsageError` if `run` would overwrite the files of a different run, or of another program."""
    stored_run = read_run(directory)
    if stored_run is None:
        for name in (LORA_FILE, CHECKPOINT_FILE, "README.md"):
            if (directory / name).exists():
                raise UsageError(f"{directory / name} is not from `inshuman train`. Pass another directory as --out.")
    elif (directory / CHECKPOINT_FILE).exists() or (directory / LORA_FILE).exists():
        stored_values = _flatten_run(stored_run)
        changes = [
            f"{name} {stored_values[name]}"
            for name, value in _flatten_run(run).items()
            if name not in MUTABLE_SETTINGS and value != stored_values[name]
        ]
        if changes:
            raise UsageError(
                f"{directory} contains a run with other settings or data ({', '.join(changes[:3])}). "
                "Pass another directory as --out."
            )


def write_file(directory: Path, name: str, text: str) -> None:
    """Replace the file `name` atomically."""
    temporary_path = directory / TEMPORARY_FILE
    temporary_path.write_text(text, encoding="utf-8")
    LocalBackend(directory).commit_file(temporary_path, name)


def write_run(directory: Path, run: TrainingRun) -> None:
    write_file(directory, RUN_FILE, run.model_dump_json(indent=2))


def save_checkpoint(directory: Path, step: int, parameters: dict[str, Any], optimizer: torch.optim.Optimizer) -> None:
    """No random state is saved, because the noise and the data order are functions of `step`."""
    temporary_path = directory / TEMPORARY_FILE
    with temporary_path.open("wb") as file:
        torch.save({"step": step, "lora": parameters, "optimiser": optimizer.state_dict()}, file)
    LocalBackend(directory).commit_file(temporary_path, CHECKPOINT_FILE)


def load_checkpoint(directory: Path, parameters: dict[str, Any], optimizer: torch.optim.Optimizer) -> int:
    """Restore `parameters` and `optimizer`. Return the completed step count, which is 0 without a checkpoint."""
    if not (directory / CHECKPOINT_FILE).exists():
        return 0
    state = torch.load(directory / CHECKPOINT_FILE, map_location="cpu", weights_only=True)
    for name, parameter in parameters.items():
        parameter.data.copy_(state["lora"][name])
    optimizer.load_state_dict(state["optimiser"])
    return state["step"]


def _flatten_run(run: TrainingRun) -> dict[str, Any]:
    return run.model_dump(exclude={"settings"}) | run.settings.model_dump()
