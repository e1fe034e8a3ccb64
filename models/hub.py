"""Load a model from a local directory, from the hub's cache without a request, or else from the hub."""

import fnmatch
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import list_repo_files, snapshot_download

from .weights import HUB_REVISIONS, find_local_model

METADATA_PATTERNS = ["*.json", "*.txt", "*.model", "*.jinja"]
SAFETENSORS_PATTERN = "model*.safetensors"


def get_model_snapshot(name: str, revision: str, local_files_only: bool) -> str:
    """Return the cache directory of a transformers or timm model. Only one weight format is downloaded."""
    if local_files_only:
        return snapshot_download(name, revision=revision, allow_patterns=SAFETENSORS_PATTERN, local_files_only=True)
    has_safetensors = fnmatch.filter(list_repo_files(name, revision=revision), SAFETENSORS_PATTERN)
    patterns = [*METADATA_PATTERNS, SAFETENSORS_PATTERN if has_safetensors else "pytorch_model*.bin"]
    return snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*")


def get_pipeline_snapshot(name: str, revision: str, local_files_only: bool) -> str:
    """Return the cache directory of a diffusers pipeline."""
    from diffusers import DiffusionPipeline

    return str(DiffusionPipeline.download(name, revision=revision, local_files_only=local_files_only))


def get_pipeline_config_snapshot(name: str, revision: str, local_files_only: bool) -> str:
    """Return the cache directory of a diffusers pipeline. Only its index and its components' configs are downloaded."""
    patterns = ["model_index.json"] if local_files_only else ["model_index.json", "*/config.json"]
    return snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=local_files_only)


def load_pretrained[T](
    name: str, load: Callable[[str], T], get_snapshot: Callable[[str, str, bool], str] = get_model_snapshot
) -> T:
    """Call `load` with the directory of model `name`.

    Given `name` itself, `from_pretrained` would send requests and prefer a match in the working directory.
    """
    if path := find_local_model(name):
        return load(str(path))
    revision = HUB_REVISIONS.get(name, "main")
    with suppress(OSError, ValueError):  # the cached snapshot is absent or incomplete
        return load(get_snapshot(name, revision, True))
    return load(get_snapshot(name, revision, False))


def load_config(name: str) -> dict[str, Any]:
    """Return the parsed config.json of model `name`."""
    return load_pretrained(name, lambda directory: json.loads(Path(directory, "config.json").read_bytes()))


def load_pipeline_config(name: str, file_name: str) -> dict[str, Any]:
    """Return the parsed `file_name` of pipeline `name`: model_index.json, or a component's config.json."""
    return load_pretrained(
        name, lambda directory: json.loads(Path(directory, file_name).read_bytes()), get_pipeline_config_snapshot
    )
