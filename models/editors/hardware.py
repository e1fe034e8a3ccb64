"""Device selection and memory checks, which run before any weights are downloaded."""

import os

import psutil
import torch

from ...schemas.errors import InshumanError, UsageError
from ..weights import find_local_model

GB = 1e9
MAX_CPU_FALLBACK_BYTES = 1 * GB
"""Without a GPU, a smaller local model runs on the CPU unless a device is specified."""


def get_local_weight_bytes(name: str, component: str = "") -> float | None:
    """Return the size of the safetensors files of `component`, or None if `name` is not a local directory."""
    directory = find_local_model(name)
    if directory is None or not directory.is_dir():
        return None
    return sum(file.stat().st_size for file in (directory / component).rglob("*.safetensors"))


def choose_device(name: str, requested_device: str | None) -> torch.device:
    try:
        device = torch.device(requested_device or "cuda")
    except RuntimeError:
        raise UsageError(f"--device must be cpu, cuda or cuda:N, not {requested_device}.") from None
    if device.type != "cuda" or (device.index or 0) < torch.cuda.device_count():
        return device
    weight_bytes = get_local_weight_bytes(name)
    if requested_device is None and weight_bytes is not None and weight_bytes < MAX_CPU_FALLBACK_BYTES:
        return torch.device("cpu")
    raise InshumanError(
        f"{name} needs a GPU ({device}), and PyTorch's CUDA device count is {torch.cuda.device_count()}. "
        "Nothing was downloaded. --device cpu runs it on the CPU, very slowly."
    )


def get_free_bytes(device: torch.device) -> float:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


def get_host_bytes(device: torch.device, device_bytes: float) -> float:
    """Return the host memory that this process has for offloaded weights, if it uses `device_bytes` of `device`."""
    available_bytes = get_free_bytes(torch.device("cpu")) / int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(available_bytes - device_bytes, 0) if device.type == "cpu" else available_bytes


def check_memory(name: str, weight_bytes: float, device: torch.device) -> None:
    """Raise `InshumanError` unless 110% of `weight_bytes` is free. It is a lower bound: activations may not fit."""
    required_bytes = 1.1 * weight_bytes
    free_bytes = get_free_bytes(device)
    if free_bytes < required_bytes:
        raise InshumanError(
            f"{name} needs over {required_bytes / GB:.0f} GB of memory, and {device} has {free_bytes / GB:.0f} GB "
            "free. No weights were downloaded."
        )
