"""Model versions, name resolution, pinned revisions and downloads."""

import hashlib
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from huggingface_hub import constants
from support.server import LocalServer

import inshuman
from inshuman.models import weights
from inshuman.models.presets import PRESETS, Models
from inshuman.schemas.errors import MissingWeightsError
from inshuman.schemas.settings import Settings
from inshuman.tasks.generators import make_generator

PIPELINE_FILES = {
    "model_index.json": '{"_class_name": "Flux2KleinPipeline", "vae": ["diffusers", "AutoencoderKL"]}',
    "vae/config.json": "{}",
    "vae/diffusion_pytorch_model.safetensors": "weights",
}
MODEL_FILES = {"config.json": "{}", "model.safetensors": "weights"}
UNRELATED_FILES = ["README.md", "notes.json", ".cache/x.lock", "vae/.DS_Store", "run/config.json", "lora.safetensors"]
LOAD_LITE_MODELS = """
from inshuman.models.presets import Models
from inshuman.schemas.settings import Settings
Models(Settings(preset="lite")).load("people", "masks", "appearance", "dino")
"""


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def get_version(name):
    return Models(Settings(models={"appearance": str(name)})).versions["appearance"]


def create_generator(generator, model, **settings):
    return make_generator(Settings(generator=generator, model=str(model), **settings))


def serve_download(monkeypatch, server, name, file_name, expected_bytes):
    known_hash = hashlib.sha256(expected_bytes).hexdigest()
    monkeypatch.setitem(weights.DOWNLOADS, name, weights.Download(f"{server.url}/{file_name}", known_hash))


@pytest.fixture
def weights_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("INSHUMAN_WEIGHTS", str(tmp_path / "weights"))
    return tmp_path / "weights"


@pytest.mark.parametrize("files", [MODEL_FILES, PIPELINE_FILES, {"detector.onnx": "weights"}])
def test_unrelated_files_do_not_change_a_version(tmp_path, files):
    expected = get_version(write_files(tmp_path, files))
    assert get_version(write_files(tmp_path, dict.fromkeys(UNRELATED_FILES, "text"))) == expected


@pytest.mark.parametrize("file_name", PIPELINE_FILES)
def test_each_model_file_changes_the_version(tmp_path, file_name):
    old_version = get_version(write_files(tmp_path, PIPELINE_FILES))
    assert get_version(write_files(tmp_path, {file_name: PIPELINE_FILES[file_name] + " "})) != old_version


@pytest.mark.parametrize("preset", PRESETS)
def test_working_directory_does_not_change_preset_versions(preset, tmp_path, monkeypatch):
    expected = Models(Settings(preset=preset)).versions
    for name in PRESETS[preset].values():
        write_files(tmp_path / name, MODEL_FILES)
    monkeypatch.chdir(tmp_path)
    assert Models(Settings(preset=preset)).versions == expected


def test_directory_without_a_model_does_not_shadow_a_hub_name(tmp_path, monkeypatch):
    expected = get_version("owner/model")
    write_files(tmp_path / "owner/model", {"notes.txt": "text"})
    monkeypatch.chdir(tmp_path)
    assert get_version("owner/model") == expected


@pytest.mark.parametrize(
    ("working_directory", "name"),
    [
        (".", "facebook/dinov2-small/"),
        (".", "./facebook/dinov2-small"),
        ("facebook", "dinov2-small"),
        ("facebook/dinov2-small", "."),
    ],
)
def test_relative_path_has_the_version_of_its_absolute_path(tmp_path, monkeypatch, working_directory, name):
    expected = get_version(write_files(tmp_path / "facebook/dinov2-small", MODEL_FILES))
    monkeypatch.chdir(tmp_path / working_directory)
    assert get_version(name) == expected


@pytest.mark.parametrize("generator", ["diffusers", "teleportraits"])
def test_generator_recognises_the_model_name_in_a_format_1_store(generator, tmp_path):
    model = write_files(tmp_path / "model", PIPELINE_FILES | {"README.md": "text"})
    stored_model = "model@db745d19"  # its digest includes README.md
    write_files(model, {"notes.txt": "added after the upgrade"})
    assert create_generator(generator, model).is_same_model(stored_model)
    assert not create_generator(generator, model, sampling={"steps": 33}).is_same_model(stored_model)
    write_files(model, {"vae/diffusion_pytorch_model.safetensors": "other weights"})
    assert not create_generator(generator, model).is_same_model(stored_model)


def test_build_reuses_the_jobs_of_a_format_1_store(inputs, store, tmp_path, monkeypatch):
    model = write_files(tmp_path / "model", PIPELINE_FILES | {"README.md": "text"})
    photos = inputs.people / "p0.png", inputs.scenes / "s0.png"
    options = {"preset": "lite", "generator": "diffusers", "model": str(model), "store": store}
    composite = (inputs.people / "p0.png").read_bytes()
    monkeypatch.setattr("inshuman.tasks.generators.diffusers.Diffusers.check", lambda _: None)
    monkeypatch.setattr("inshuman.tasks.generators.diffusers.Diffusers.send", lambda *_: composite)
    with monkeypatch.context() as patch:
        patch.setattr("inshuman.tasks.generators.diffusers.get_model_version", lambda _: "model@db745d19")
        assert inshuman.build(*photos, **options).calls == 1
    write_files(model, {"notes.txt": "added after the upgrade"})
    assert inshuman.build(*photos, **options).calls == 0


def test_cached_models_load_without_a_request_and_at_the_pinned_revision(tmp_path):
    """The cache's `main` points to a missing commit, and the working directory has a match for each name."""
    Models(Settings(preset="lite")).load("people", "masks", "appearance", "dino")
    for role in ("people", "masks", "appearance"):
        name = PRESETS["lite"][role]
        repository = f"models--{name.replace('/', '--')}"
        write_files(tmp_path / "hub" / repository, {"refs/main": "0" * 40})
        for child in Path(constants.HF_HUB_CACHE, repository).glob("[!r]*"):
            (tmp_path / "hub" / repository / child.name).symlink_to(child)
        write_files(tmp_path / name, MODEL_FILES)
    with LocalServer(lambda _: (404, b"")) as server:
        environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-c", LOAD_LITE_MODELS]
        process = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert server.paths == []
    assert process.returncode == 0, process.stderr


def test_failed_download_names_the_url_and_the_path(monkeypatch, weights_directory, tmp_path, inputs):
    with LocalServer(lambda _: (403, b"")) as server, pytest.raises(MissingWeightsError) as error:
        serve_download(monkeypatch, server, "yolo12m.pt", "yolo12m.pt", b"")
        inshuman.build(inputs.people, inputs.scenes, store=tmp_path / "store", generator="cutout")
    assert f"Save {server.url}/yolo12m.pt as {weights_directory}/yolo12m.pt" in str(error.value)
    assert "--preset lite" in str(error.value)
    assert list(weights_directory.iterdir()) == []


def test_download_with_another_hash_is_discarded(monkeypatch, weights_directory):
    with (
        LocalServer(lambda _: (200, b"sign-in page")) as server,
        pytest.raises(MissingWeightsError, match="SHA256 hash"),
    ):
        serve_download(monkeypatch, server, "big-lama.pt", "big-lama.pt", b"weights")
        Models(Settings()).load("inpainting")
    assert list(weights_directory.iterdir()) == []


def test_file_is_downloaded_once(monkeypatch, weights_directory):
    with LocalServer(lambda _: (200, b"weights")) as server:
        serve_download(monkeypatch, server, "big-lama.pt", "big-lama.pt", b"weights")
        assert [weights.get_weights_path("big-lama.pt").read_text() for _ in range(2)] == ["weights", "weights"]
    assert len(server.paths) == 1


def test_archive_is_downloaded_and_extracted_once(monkeypatch, weights_directory):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("det_10g.onnx", "net")
    with LocalServer(lambda _: (200, archive.getvalue())) as server:
        serve_download(monkeypatch, server, "buffalo_l", "buffalo_l.zip", archive.getvalue())
        assert [(weights.get_weights_path("buffalo_l") / "det_10g.onnx").read_text() for _ in range(2)] == [
            "net",
            "net",
        ]
    assert len(server.paths) == 1
