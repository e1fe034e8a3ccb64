"""The training loop, the same for both backbones and for any number of processes."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import fmean
from typing import NamedTuple

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor

from ..models.editors import Editor
from ..models.editors.blocks import apply_memory_plan, wrap_block_forwards
from ..models.editors.memory import MemoryPlan
from ..schemas.errors import InshumanError
from ..schemas.settings import TrainingSettings
from .encodings import EncodedPair, EncodingCache
from .examples import Example, Examples, count_steps, get_example
from .ffip import Ffip
from .lora import add_lora
from .memory import is_training_compiled
from .objective import compute_losses, sample_noise


class Sample(NamedTuple):
    """The host-side inputs of one forward pass."""

    example: Example
    pair: EncodedPair
    noise: Tensor
    """float32, with the shape of `pair.target`."""
    timestep_quantile: float


class TrainingLoop:
    """Each pair has its own forward pass, at its own shape; a batch's gradient is the mean of theirs."""

    def __init__(
        self,
        editor: Editor,
        encodings: EncodingCache,
        examples: Examples,
        settings: TrainingSettings,
        ffip: Ffip | None,
        processes: PartialState,
        plan: MemoryPlan,
    ) -> None:
        self._editor = editor
        self._encodings = encodings
        self._examples = examples
        self._settings = settings
        self._ffip = ffip
        self._processes = processes
        self._prefetch_executor = ThreadPoolExecutor(1)
        self._prefetched_batches: dict[int, Future[list[Sample]]] = {}

        editor.load_on_host(without="text_encoder")
        self.parameters = add_lora(editor, settings)
        apply_memory_plan(editor.pipeline.transformer, plan, editor.device)
        wrap_block_forwards(editor.pipeline.transformer, plan.checkpointing, is_training_compiled(editor, settings))
        editor.pipeline.to(editor.device)

        self.optimizer = torch.optim.AdamW(
            self.parameters.values(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        # One buffer holds all gradients, so that one all-reduce sums them over the processes.
        parameter_sizes = [parameter.numel() for parameter in self.parameters.values()]
        self._gradient = torch.zeros(sum(parameter_sizes), device=editor.device)
        for parameter, gradient in zip(self.parameters.values(), self._gradient.split(parameter_sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)

    def run_step(self, step_index: int) -> dict[str, float | None]:
        """Make the update with the zero-based `step_index`, and return its metrics."""
        self._gradient.zero_()
        batch = self._get_batch(step_index)
        loss_tensors = [self._accumulate_gradient(sample) for sample in batch]
        # Reading a loss synchronizes with the device, so it waits until all passes are enqueued.
        results = [
            (sample.example.pair_id, *(None if loss is None else loss.item() for loss in losses))
            for sample, losses in zip(batch, loss_tensors, strict=True)
        ]
        if self._processes.num_processes > 1:
            results = gather_object(results)
            torch.distributed.all_reduce(self._gradient)

        pair_ids, total_losses, hbaf_losses, ffip_losses = zip(*results, strict=True)
        gradient_norm = self._gradient.norm().item()
        if not math.isfinite(gradient_norm + sum(total_losses)):
            failed_ids = [
                pair_id for pair_id, loss in zip(pair_ids, total_losses, strict=True) if not math.isfinite(loss)
            ]
            raise InshumanError(
                f"Step {step_index + 1} has a {'loss' if failed_ids else 'gradient'} that is not finite, on the pairs "
                f"{', '.join(failed_ids or pair_ids)}. No update was made, and the last checkpoint is kept."
            )
        self._gradient *= min(self._settings.max_gradient_norm / (gradient_norm + 1e-6), 1)
        self.optimizer.step()
        ffip_losses = [loss for loss in ffip_losses if loss is not None]
        return {
            "train/loss": fmean(total_losses),
            "train/hbaf": fmean(hbaf_losses),
            "train/ffip": fmean(ffip_losses) if ffip_losses else None,
            "train/share_with_faces": len(ffip_losses) / len(total_losses) if self._ffip else None,
            "train/gradient_norm": gradient_norm,
        }

    def close(self) -> None:
        self._prefetch_executor.shutdown()

    def _accumulate_gradient(self, sample: Sample) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the total, HBAF and FFIP losses as detached scalars on the device."""
        example, pair, noise, timestep_quantile = sample
        losses = compute_losses(self._editor, pair, example.boxes, noise, timestep_quantile, self._settings, self._ffip)
        (losses.total / self._settings.batch_size).backward()
        return losses.total.detach(), losses.hbaf, losses.ffip

    def _get_batch(self, step_index: int) -> list[Sample]:
        """Also start reading the next step's batch."""
        future = self._prefetched_batches.pop(step_index, None)
        if step_index + 1 < count_steps(self._examples, self._settings):
            self._prefetched_batches[step_index + 1] = self._prefetch_executor.submit(self._read_batch, step_index + 1)
        return future.result() if future else self._read_batch(step_index)

    def _read_batch(self, step_index: int) -> list[Sample]:
        """Return this process's part of the batch."""
        batch_size, seed = self._settings.batch_size, self._settings.seed
        sample_indices = range(step_index * batch_size, (step_index + 1) * batch_size)
        batch = []
        for sample_index in sample_indices[self._processes.process_index :: self._processes.num_processes]:
            example = get_example(self._examples, sample_index, seed)
            pair = self._encodings.read_pair(example)
            batch.append(Sample(example, pair, *sample_noise(pair.target, seed, sample_index, 1)))
        return batch
