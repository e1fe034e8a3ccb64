"""Adding a LoRA to a transformer, and saving it so that every loader gives it the same scale."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model_state_dict

from ..models.editors import Editor
from ..schemas.errors import UsageError, get_first_line
from ..schemas.settings import TrainingSettings
from ..schemas.training import LORA_FILE
from ..storage.backends.local import LocalBackend


def add_lora(editor: Editor, settings: TrainingSettings) -> dict[str, torch.nn.Parameter]:
    return inject_lora(editor.pipeline.transformer, editor, settings)


def inject_lora(transformer: Any, editor: Editor, settings: TrainingSettings) -> dict[str, torch.nn.Parameter]:
    """Return the LoRA's parameters, which are float32 for any dtype of `transformer`."""
    targets = settings.targets or editor.lora_targets
    layers = [name for name, module in transformer.named_modules() if isinstance(module, torch.nn.Linear)]
    for target in settings.targets:
        if not any(f".{name}".endswith(f".{target}") for name in layers):
            raise UsageError(f"training.targets: {target} matches no layer of {editor.name}.")
    config = LoraConfig(r=settings.rank, lora_alpha=settings.alpha or settings.rank, target_modules=targets)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        try:
            transformer.add_adapter(config)
        except ValueError as error:
            raise UsageError(f"The LoRA matches no layer of {editor.name} ({get_first_line(error)}).") from None
    parameters = {name: parameter for name, parameter in transformer.named_parameters() if parameter.requires_grad}
    for parameter in parameters.values():
        parameter.data = parameter.data.float()
    return parameters


def save_lora(editor: Editor, settings: TrainingSettings, output_directory: Path) -> None:
    """Alpha is folded into the weights: ComfyUI and diffusers read it from different keys."""
    scale = (settings.alpha or settings.rank) / settings.rank
    weights = get_peft_model_state_dict(editor.pipeline.transformer)
    weights = {name: tensor * scale if "lora_B" in name else tensor for name, tensor in weights.items()}
    layers = sorted({name.partition(".lora_")[0] for name in weights})
    config = LoraConfig(r=settings.rank, lora_alpha=settings.rank, target_modules=layers)
    with tempfile.TemporaryDirectory(dir=output_directory, prefix=".") as temporary_directory:
        editor.pipeline_class.save_lora_weights(
            temporary_directory, transformer_lora_layers=weights, transformer_lora_adapter_metadata=config.to_dict()
        )
        LocalBackend(output_directory).commit_file(Path(temporary_directory, LORA_FILE), LORA_FILE)
