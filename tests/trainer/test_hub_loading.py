"""Diffusion pipelines that are named by their hub id."""

import shutil
from fnmatch import fnmatch
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, get_session
from support.tiny_sdxl import write_tiny_sdxl

from inshuman.models import hub
from inshuman.models.editors import open_editor
from inshuman.models.editors.hardware import get_local_weight_bytes
from inshuman.models.sdxl import Sdxl
from inshuman.schemas.errors import InshumanError

KLEIN = "black-forest-labs/FLUX.2-klein-base-4B"
QWEN = "Qwen/Qwen-Image-Edit-2509"
SDXL = "stabilityai/stable-diffusion-xl-base-1.0"
COMMIT_HASH = "0" * 40


@pytest.fixture(autouse=True)
def empty_hub_cache(tmp_path, monkeypatch):
    """Any request fails the test. The working directory has an invalid pipeline under each hub id."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(type(get_session()), "send", lambda _, request, **__: pytest.fail(f"requested {request.url}"))
    monkeypatch.chdir(tmp_path)
    for name in (KLEIN, QWEN, SDXL):
        Path(name, "transformer").mkdir(parents=True)
        Path(name, "model_index.json").write_text('{"_class_name": "InvalidPipeline"}')
        Path(name, "transformer/diffusion_pytorch_model.safetensors").write_text("weights")


def add_to_hub_cache(name, pipeline_directory, patterns=("*",)):
    repository = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    (repository / "refs").mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(COMMIT_HASH)
    snapshot = repository / "snapshots" / COMMIT_HASH
    for path in Path(pipeline_directory).rglob("*"):
        relative_path = path.relative_to(pipeline_directory)
        if path.is_file() and any(fnmatch(relative_path, pattern) for pattern in patterns):
            (snapshot / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, snapshot / relative_path)
    return str(snapshot)


@pytest.mark.parametrize(("backbone", "name"), [("klein", KLEIN), ("qwen", QWEN)])
def test_cached_editor_loads_without_a_request(tiny_models, backbone, name):
    add_to_hub_cache(name, tiny_models[backbone])
    editor = open_editor(name, 64, "cpu")
    editor.load_for_inference()
    assert editor.create_meta_transformer().inner_dim == editor.pipeline.transformer.inner_dim
    assert editor.weight_bytes["transformer"] == 2 * editor.published_bytes["transformer"]


def test_cached_sdxl_loads_without_a_request(tmp_path):
    add_to_hub_cache(SDXL, write_tiny_sdxl(tmp_path / "sdxl"))
    assert Sdxl(SDXL, 2, torch.device("cpu")).unet.config.sample_size == 8


def test_only_configs_are_downloaded_before_the_memory_check(tiny_models, tmp_path, monkeypatch):
    read_snapshot = hub.snapshot_download

    def download_snapshot(name, **options):
        if options["local_files_only"]:
            return read_snapshot(name, **options)
        return add_to_hub_cache(name, tiny_models["klein"], options["allow_patterns"])

    monkeypatch.setattr(hub, "snapshot_download", download_snapshot)
    monkeypatch.setattr("inshuman.models.editors.hardware.get_free_bytes", lambda _: 1e9)
    editor = open_editor(KLEIN, 64, "cpu")
    editor.create_meta_transformer()
    with pytest.raises(InshumanError, match="GB of memory"):
        editor.check_memory()
    cached_names = {path.name for path in (tmp_path / "cache").glob("*/snapshots/**/*") if path.is_file()}
    assert cached_names == {"model_index.json", "config.json"}


def test_local_weight_bytes_need_an_explicit_path_for_a_hub_id():
    assert get_local_weight_bytes(KLEIN) is None
    assert get_local_weight_bytes(f"./{KLEIN}", "transformer") == len("weights")
