"""The memory plan, and that its settings leave the gradients unchanged."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support.full_size_configs import create_full_size_configs
from support.synthetic_pairs import publish_pairs
from torch.utils._python_dispatch import TorchDispatchMode

import inshuman
from inshuman.models.editors import open_editor
from inshuman.schemas.errors import InshumanError
from inshuman.schemas.settings import TrainingSettings
from inshuman.trainer.lora import add_lora

GB = 1e9
BLOCK_COUNTS = {"qwen": {"num_layers": 5}, "klein": {"num_layers": 2, "num_single_layers": 3}}


def create_editor(model, mode="none", offloaded_indices=(), is_quantized=False, is_compiled=False):
    """Return an editor with five random blocks, and its LoRA parameters, none of which is zero."""
    from inshuman.models.editors.blocks import apply_memory_plan, wrap_block_forwards
    from inshuman.models.editors.memory import Checkpointing, MemoryPlan

    editor = open_editor(model, 64)
    editor.load_on_host(without="text_encoder")
    torch.manual_seed(0)
    block_counts = BLOCK_COUNTS[type(editor).__name__.lower()]
    transformer = editor.transformer_class.from_config(editor.pipeline.transformer.config, **block_counts)
    editor.pipeline.transformer = transformer.requires_grad_(False)
    parameters = list(add_lora(editor, TrainingSettings(rank=4)).values())
    for parameter in parameters:
        torch.nn.init.normal_(parameter, std=0.1)
    if mode:
        plan = MemoryPlan([Checkpointing(mode)] * 5, list(offloaded_indices), is_quantized, 0, 0)
        apply_memory_plan(transformer, plan, editor.device)
        wrap_block_forwards(transformer, plan.checkpointing, is_compiled)
    return editor, parameters


def compute_gradients(editor, parameters, row_counts=(4, 5)):
    """Return the flat LoRA gradients of one pass per row count, concatenated."""
    generator = torch.Generator().manual_seed(1)
    gradients = []
    for row_count in row_counts:
        target, *conditions = torch.randn(3, 16, row_count, 6, generator=generator)
        text = torch.randn(row_count + 3, editor.pipeline.transformer.config.joint_attention_dim, generator=generator)
        loss = (editor.predict_flow(target, conditions, text, torch.tensor([0.5])) - target).square().mean()
        gradients += [gradient.flatten() for gradient in torch.autograd.grad(loss, parameters)]
    return torch.cat(gradients)


@pytest.mark.parametrize(
    ("mode", "offloaded_indices"),
    [("selective", []), ("full", []), ("none", range(5)), ("selective", [0, 2, 3]), ("full", range(5))],
)
def test_checkpointing_and_offloading_give_identical_gradients(model, mode, offloaded_indices):
    expected = compute_gradients(*create_editor(model, mode=None))
    assert torch.equal(compute_gradients(*create_editor(model, mode, offloaded_indices)), expected)


@pytest.mark.parametrize(("mode", "expected_count"), [("selective", 5), ("full", 10)])
def test_selective_checkpointing_does_not_recompute_attention(model, mode, expected_count):
    operators = []

    class OperatorRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _types, arguments=(), keywords=None):
            operators.append(operator)
            return operator(*arguments, **keywords or {})

    editor, parameters = create_editor(model, mode)
    with OperatorRecorder():
        compute_gradients(editor, parameters, row_counts=[4])
    assert operators.count(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default) == expected_count


def test_compilation_gives_equal_gradients_and_one_graph_for_all_shapes_and_blocks(tiny_models, monkeypatch):
    """The backend is AOTAutograd without code generation, which would take minutes."""
    from torch._dynamo.testing import CompileCounterWithBackend

    backend = CompileCounterWithBackend("aot_eager")
    compile_function = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda function, **options: compile_function(function, backend=backend, **options)
    )
    gradients = compute_gradients(*create_editor(tiny_models["qwen"], "selective", [0, 2, 3], is_compiled=True))
    torch.testing.assert_close(gradients, compute_gradients(*create_editor(tiny_models["qwen"], mode=None)))
    assert backend.frame_count == 1


def test_fp8_gradients_are_close_and_unchanged_by_offloading(model):
    expected = compute_gradients(*create_editor(model, mode=None))
    gradients = compute_gradients(*create_editor(model, is_quantized=True))
    assert 0 < (gradients - expected).norm() / expected.norm() < 0.1
    assert torch.equal(compute_gradients(*create_editor(model, "selective", range(5), is_quantized=True)), gradients)


@pytest.fixture
def plan_full_size(tiny_models, tmp_path, monkeypatch):
    """Plan for a GPU with FP8 support, from a directory that holds the published transformer config and no weights."""
    from inshuman.trainer import memory

    def create_plan(backbone, device_gb, host_gb, **settings):
        directory = shutil.copytree(
            tiny_models[backbone], tmp_path / backbone, ignore=shutil.ignore_patterns("*.safetensors")
        )
        config = create_full_size_configs(backbone, directory)["transformer"]
        (directory / "transformer/config.json").write_text(json.dumps(config))
        editor = open_editor(str(directory), 1024, "cpu", "bf16")
        editor.device = torch.device("cuda")
        monkeypatch.setattr(memory, "get_free_bytes", lambda _: device_gb * GB)
        monkeypatch.setattr(memory, "get_host_bytes", lambda *_: host_gb * GB)
        monkeypatch.setattr(memory, "supports_fp8", lambda _: True)
        monkeypatch.setattr(memory, "supports_compilation", lambda _: True)
        return memory.plan_training_memory(editor, TrainingSettings(**settings))

    return create_plan


@pytest.mark.parametrize(
    ("backbone", "device_gb", "host_gb", "is_offloaded", "is_quantized"),
    [
        ("klein", 23, 8, False, False),
        ("qwen", 80, 8, False, False),
        ("qwen", 23, 60, True, False),
        ("qwen", 23, 28, True, True),
    ],
)
def test_offloading_and_fp8_are_chosen_only_when_needed(
    plan_full_size, backbone, device_gb, host_gb, is_offloaded, is_quantized
):
    plan = plan_full_size(backbone, device_gb, host_gb, quantization="auto")
    assert (bool(plan.offloaded_indices), plan.is_quantized) == (is_offloaded, is_quantized)
    assert plan.device_bytes < device_gb * GB


@pytest.mark.parametrize(
    ("device_gb", "host_gb", "settings", "message"),
    [(80, 200, {"max_memory_gb": 6}, "on the device"), (23, 28, {"quantization": "none"}, "on the host")],
)
def test_insufficient_memory_error_names_device_or_host(plan_full_size, device_gb, host_gb, settings, message):
    with pytest.raises(InshumanError, match=f"GB of memory {message}"):
        plan_full_size("qwen", device_gb, host_gb, **settings)


def test_run_recorded_without_memory_settings_resumes_with_new_values(tiny_models, tmp_path):
    publish_pairs(tmp_path / "store", range(2))
    options = {
        "store": tmp_path / "store",
        "model": tiny_models["klein"],
        "resolution": 64,
        "ffip": False,
        "samples": 0,
    }
    expected = inshuman.train(tmp_path / "uninterrupted", steps=2, **options)
    inshuman.train(tmp_path / "resumed", steps=1, **options)
    run_path = Path(tmp_path / "resumed/inshuman-run.json")
    run = json.loads(run_path.read_text())
    for name in ("compile", "quantization", "max_memory_gb"):
        del run["settings"][name]
    run_path.write_text(json.dumps(run))
    resumed = inshuman.train(tmp_path / "resumed", steps=2, compile=True, max_memory_gb=1, **options)
    assert resumed.resumed_at == 1
    torch.testing.assert_close(load_file(resumed.lora), load_file(expected.lora), rtol=0, atol=0)


@torch.no_grad()
def test_inference_with_offloaded_blocks_gives_the_identical_image(model):
    from inshuman.models.editors.blocks import list_blocks
    from inshuman.models.editors.offloading import BlockOffloader

    editor = open_editor(model, 64)
    conditions = [Image.new("RGB", (64, 64), color) for color in ("red", "blue")]

    def generate_image():
        texts = [editor.encode_text(prompt, conditions) for prompt in ("a", editor.empty_prompt)]
        return editor.generate_image(conditions, texts, steps=2, guidance=4, seed=0).tobytes()

    editor.load_for_inference()
    expected = generate_image()
    for component in (editor.pipeline.text_encoder, editor.pipeline.transformer):
        BlockOffloader(list_blocks(component), editor.device)
    assert generate_image() == expected
