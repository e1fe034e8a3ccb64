"""Operations and saved activations of full-width blocks at 1,024 px, counted on fake CPU tensors. Not timings."""

import argparse
import weakref
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from random_pipelines import prepare_pipeline
from torch._subclasses import FakeTensorMode
from torch.utils import flop_counter
from torch.utils._python_dispatch import TorchDispatchMode

from inshuman.models.editors import Editor, open_editor
from inshuman.models.editors.blocks import _require_input_gradients, list_blocks, wrap_block_forwards
from inshuman.models.editors.memory import Checkpointing
from inshuman.schemas.settings import TrainingSettings
from inshuman.trainer.lora import add_lora

BLOCK_COUNTS = {"qwen": {"num_layers": 2}, "klein": {"num_layers": 2, "num_single_layers": 1}}
GRID_SIDE = 64
TEXT_TOKEN_COUNT = 512
ATTENTION_FORMULAS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: (
        lambda *shapes, **_: flop_counter.sdpa_flop_count(*shapes[:3])
    ),
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda *shapes, **_: flop_counter.sdpa_backward_flop_count(*shapes[:4])
    ),
}


class PeakMemoryTracker(TorchDispatchMode):
    """Tracks the storages of operator outputs. It does not see the workspaces of kernels."""

    def __init__(self) -> None:
        super().__init__()
        self.peak_bytes = 0
        self._live_storages = weakref.WeakSet[torch.UntypedStorage]()

    def __torch_dispatch__(self, operator: Any, _types: Any, arguments: tuple = (), keywords: Any = None) -> Any:
        output = operator(*arguments, **keywords or {})
        if isinstance(output, torch.Tensor):
            self._live_storages.add(output.untyped_storage())
            self.peak_bytes = max(self.peak_bytes, sum(storage.nbytes() for storage in self._live_storages))
        return output


def run_forward(editor: Editor) -> torch.Tensor:
    config = editor.pipeline.transformer.config
    latents = torch.empty(config.in_channels, GRID_SIDE, GRID_SIDE)
    text = torch.empty(TEXT_TOKEN_COUNT, config.joint_attention_dim)
    with torch.autocast("cpu", torch.bfloat16):
        return editor.predict_flow(latents, [latents, latents], text, torch.empty(1)).sum()


def count_teraflops(editor: Editor) -> float:
    """Return the operations of a forward and backward pass, divided by the block count."""
    with flop_counter.FlopCounterMode(display=False, custom_mapping=ATTENTION_FORMULAS) as counter:
        run_forward(editor).backward()
    return round(counter.get_total_flops() / 1e12 / len(list_blocks(editor.pipeline.transformer)), 2)


def count_saved_states(editor: Editor) -> list[float]:
    """Return what each block after the first saves, in multiples of the hidden state."""
    transformer = editor.pipeline.transformer
    saved_storages = set()
    totals = []
    weight_storages = {parameter.untyped_storage() for parameter in transformer.parameters()}

    def record_total(*_: Any) -> None:
        totals.append(sum(storage.nbytes() for storage in saved_storages - weight_storages))

    handles = [block.register_forward_hook(record_total) for block in list_blocks(transformer)]
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved_storages.add(tensor.untyped_storage()), id):
        run_forward(editor)
    for handle in handles:
        handle.remove()
    state_bytes = (3 * GRID_SIDE**2 + TEXT_TOKEN_COUNT) * transformer.inner_dim * editor.dtype.itemsize
    return [round((totals[index] - totals[index - 1]) / state_bytes, 1) for index in range(1, len(totals))]


def count_vae_elements(editor: Editor) -> dict[str, int]:
    """Return the decoder's peak in elements per image pixel: whole without gradient, and a quarter with gradient."""
    channel_count = editor.pipeline.transformer.config.in_channels
    peaks = {}
    for name, side in {"whole": GRID_SIDE, "quarter": GRID_SIDE // 2}.items():
        with PeakMemoryTracker() as tracker:
            image = editor.decode_latents(torch.empty(channel_count, side, side, requires_grad=name == "quarter"))
            if image.requires_grad:
                image.sum().backward()
        peaks[name] = tracker.peak_bytes // (editor.dtype.itemsize * editor.resolution**2)
    return peaks


def run_benchmark(options: argparse.Namespace, backbone: str) -> dict[str, Any]:
    model = prepare_pipeline(backbone, options.output, is_tiny=False)
    editor = open_editor(model, 16 * GRID_SIDE, "cpu", "bf16")
    editor.pipeline = editor.pipeline_class.from_pretrained(
        model, transformer=None, text_encoder=None, dtype=editor.dtype
    )
    config = editor.create_meta_transformer().config
    result = {}
    torch.set_default_dtype(torch.bfloat16)
    with FakeTensorMode(allow_non_fake_inputs=True):
        transformer = editor.transformer_class.from_config(config, **BLOCK_COUNTS[backbone]).requires_grad_(False)
        torch.set_default_dtype(torch.float32)
        editor.pipeline.transformer = transformer
        block_count = len(list_blocks(transformer))
        with patch("torch.nn.Module.to", lambda module, *_, **__: module):  # fake parameters cannot be swapped
            add_lora(editor, TrainingSettings())
        list_blocks(transformer)[0].register_forward_pre_hook(_require_input_gradients, with_kwargs=True)
        result["eager_saved_states"] = count_saved_states(editor)
        # This backend partitions the graph as Inductor does, and generates no code.
        patch("torch.compile", partial(torch.compile, backend="aot_eager_decomp_partition")).start()
        for mode in Checkpointing:
            wrap_block_forwards(transformer, [mode] * block_count, is_compiled=False)
            result[mode.value] = {"teraflops_per_block": count_teraflops(editor)}
            wrap_block_forwards(transformer, [mode] * block_count, is_compiled=True)
            result[mode.value]["compiled_saved_states"] = count_saved_states(editor)
        editor.pipeline.vae.requires_grad_(False)
        result["vae_elements_per_pixel"] = count_vae_elements(editor)
    return result
