"""TensorBoard scalars, the validation loss and sample images."""

from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.tensorboard import SummaryWriter

from ..models.editors import Editor
from ..schemas.settings import SamplingSettings, TrainingSettings
from .encodings import EncodingCache
from .examples import Example, Examples
from .objective import compute_losses, sample_noise

CELL_SIDE = 384


def select_preview_examples(examples: Examples, settings: TrainingSettings) -> list[Example]:
    return (examples.validation or examples.train)[: settings.samples]


class TrainingMonitor:
    def __init__(
        self,
        output_directory: Path,
        editor: Editor,
        encodings: EncodingCache,
        examples: Examples,
        settings: TrainingSettings,
        completed_step_count: int,
    ) -> None:
        self._samples_directory = output_directory / "samples"
        self._editor = editor
        self._encodings = encodings
        self._examples = examples
        self._settings = settings
        purge_step = completed_step_count + 1 if completed_step_count else 0
        self._writer = SummaryWriter(str(output_directory / "logs"), purge_step=purge_step)

    def log_metrics(self, step: int, metrics: dict[str, float | None]) -> None:
        for name, value in metrics.items():
            if value is not None:
                self._writer.add_scalar(name, value, step)

    @torch.no_grad()
    def run_validation(self, step: int) -> float | None:
        """Log and return the HBAF loss of the test pairs, with fixed noise and evenly spaced timestep quantiles."""
        examples = self._examples.validation
        hbaf_losses = []
        for index, example in enumerate(examples):
            pair = self._encodings.read_pair(example)
            noise, _ = sample_noise(pair.target, index)
            timestep_quantile = (index + 0.5) / len(examples)
            losses = compute_losses(self._editor, pair, example.boxes, noise, timestep_quantile, self._settings, None)
            hbaf_losses.append(losses.hbaf.item())
        mean_loss = fmean(hbaf_losses) if hbaf_losses else None
        self.log_metrics(step, {"validation/hbaf": mean_loss})
        return mean_loss

    def write_samples(self, step: int) -> None:
        """Write a grid with a row for each pair: source, background, generated image, target."""
        examples = {example.pair_id: example for example in select_preview_examples(self._examples, self._settings)}
        if not examples:
            return
        grid = Image.new("RGB", (4 * CELL_SIDE, len(examples) * CELL_SIDE))
        guidance = SamplingSettings().guidance
        for row, (pair_id, images) in enumerate(self._encodings.iterate_images(list(examples.values()))):
            *conditions, target = images
            example = examples[pair_id]
            prompts = example.prompt, self._editor.empty_prompt
            texts = [self._encodings.read_text(example, prompt) for prompt in prompts]
            output = self._editor.generate_image(conditions, texts, self._settings.sample_steps, guidance, seed=0)
            for column, image in enumerate([*conditions, output, target]):
                grid.paste(ImageOps.pad(image, (CELL_SIDE, CELL_SIDE)), (column * CELL_SIDE, row * CELL_SIDE))
        self._samples_directory.mkdir(exist_ok=True)
        grid.save(self._samples_directory / f"{step:06}.jpg", quality=90)
        self._writer.add_image("samples", np.asarray(grid), step, dataformats="HWC")

    def close(self) -> None:
        self._writer.close()
