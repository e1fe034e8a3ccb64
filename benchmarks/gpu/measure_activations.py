"""What one full-width block saves for the backward pass, and the VAE's peak: the constants of the memory estimate."""

import argparse
from itertools import pairwise
from typing import Any

import torch
from accelerate import init_empty_weights
from device import DEVICE, read_clock
from random_pipelines import fill_random_weights, prepare_pipeline

from inshuman.models.editors import Editor, open_editor
from inshuman.models.editors.blocks import apply_memory_plan, list_blocks, wrap_block_forwards
from inshuman.models.editors.memory import Checkpointing, MemoryPlan
from inshuman.schemas.settings import TrainingSettings
from inshuman.trainer.lora import add_lora

BLOCK_COUNTS = {"qwen": {"num_layers": 3}, "klein": {"num_layers": 2, "num_single_layers": 2}}
TEXT_TOKEN_COUNT = 512


def get_allocated_bytes() -> int:
    return torch.cuda.memory_allocated() if DEVICE.type == "cuda" else 0


def measure_vae(editor: Editor, latents: torch.Tensor) -> dict[str, int]:
    """Return the peak in elements per pixel of the whole image, without gradient and for a quarter with gradient."""
    quarter = latents[:, : len(latents[0]) // 2, : len(latents[0]) // 2].clone().requires_grad_()
    peaks = {}
    for name, decode in {
        "whole": lambda: editor.decode_latents(latents),
        "quarter": lambda: editor.decode_latents(quarter).sum().backward(),
    }.items():
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = get_allocated_bytes()
        decode()
        peaks[f"vae_{name}"] = (torch.cuda.max_memory_allocated() - initial_bytes) // (2 * editor.resolution**2)
    return peaks


def run_benchmark(options: argparse.Namespace, backbone: str, variant: str) -> dict[str, Any]:
    model = prepare_pipeline(backbone, options.output, options.tiny)
    editor = open_editor(model, 64 if options.tiny else 1024, DEVICE.type, "bf16")
    editor.pipeline = editor.pipeline_class.from_pretrained(
        model, transformer=None, text_encoder=None, dtype=editor.dtype
    )
    with init_empty_weights():
        transformer = editor.transformer_class.from_config(
            editor.create_meta_transformer().config, **BLOCK_COUNTS[backbone]
        )
    fill_random_weights(transformer, editor.dtype, DEVICE)
    editor.pipeline.transformer = transformer.requires_grad_(False).eval()
    editor.pipeline.vae.requires_grad_(False).to(DEVICE)
    add_lora(editor, TrainingSettings())
    apply_memory_plan(transformer, MemoryPlan([], [], variant == "fp8", 0, 0), DEVICE)

    side = editor.resolution // 16
    latents = torch.randn(transformer.config.in_channels, side, side, device=DEVICE)
    text = torch.randn(TEXT_TOKEN_COUNT, transformer.config.joint_attention_dim)
    state_bytes = (3 * side**2 + TEXT_TOKEN_COUNT) * transformer.inner_dim * editor.dtype.itemsize
    result: dict[str, Any] = measure_vae(editor, latents) if variant == "eager" and DEVICE.type == "cuda" else {}

    blocks = list_blocks(transformer)
    allocations = []
    for block in blocks:
        block.register_forward_hook(lambda *_: allocations.append(get_allocated_bytes()))
    for mode in Checkpointing:
        wrap_block_forwards(transformer, [mode] * len(blocks), variant != "eager" and DEVICE.type == "cuda")
        durations = []
        for row_count in (side - 1, side, side):  # a second shape must not compile again
            allocations.clear()
            start_time = read_clock()
            with torch.autocast(DEVICE.type, torch.bfloat16):
                flow = editor.predict_flow(latents[:, :row_count], [latents, latents], text, torch.tensor([0.5]))
            flow.square().mean().backward()
            durations.append(round(read_clock() - start_time, 3))
        saved_counts = [round((after - before) / state_bytes, 1) for before, after in pairwise(allocations)]
        result[mode.value] = {"saved_hidden_states": saved_counts, "pass_seconds": durations}
    return result
