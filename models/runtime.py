"""Select the device, the runtime and the thread count for the networks."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import cv2
from threadpoolctl import threadpool_limits

from ..schemas.vision import Floats, Pixels, Size
from .batching import BatchScheduler
from .precision import find_checked_weights
from .resampling import downscale_image

CUDA_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
ROCM_DEVICE_FILE = Path("/dev/kfd")


class Runner(Protocol):
    def __call__(self, image: Pixels, *prompts: Floats) -> Sequence[Floats]:
        """Return the float32 outputs that torch_networks.py documents. `image` is (height, width, 3) uint8 RGB."""
        ...


@cache
def get_device() -> str:
    """Return "cuda" or "cpu". PyTorch takes seconds to import, so it is asked only where a GPU driver exists."""
    if not _has_gpu_driver():
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL(CUDA_DRIVER_LIBRARY)
    except OSError:
        return ROCM_DEVICE_FILE.exists()
    return True


def load_runner(class_name: str, name: str, thread_count: int) -> Runner:
    """Load weights `name` into `class_name` of torch_networks.py. Only allow-listed weights run below float32."""
    checked = find_checked_weights(name)
    if checked and checked.class_name != class_name:
        raise ValueError(f"expected weights for {class_name}, but these are for {checked.class_name}")
    if checked and get_device() == "cpu":
        from .onnx_runtime import OnnxRunner

        return OnnxRunner(name, checked, thread_count)
    from . import torch_networks
    from .torch_runtime import TorchRunner

    network = getattr(torch_networks, class_name)(name)
    return TorchRunner(network, use_float16=checked is not None)


def limit_threads(thread_count: int) -> None:
    """Limit the thread pools of OpenCV, BLAS and, if it is loaded, PyTorch."""
    cv2.setNumThreads(thread_count)
    threadpool_limits(thread_count, "blas")
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(thread_count)


def batch_on_cuda[R](run_batch: Callable[[list[Pixels]], Sequence[R]]) -> Callable[[Pixels], R]:
    """Return `run_batch` for one image. On CUDA, concurrent calls are merged; on a CPU they run in parallel."""
    if get_device() == "cuda":
        return BatchScheduler(run_batch)
    return lambda image: run_batch([image])[0]


def resize_input(image: Pixels, size: Size) -> Pixels:
    """Resize (height, width, 3) uint8 `image` to `size`, which is (width, height)."""
    is_downscaling = size[0] * size[1] < image.shape[0] * image.shape[1]
    return downscale_image(image, size) if is_downscaling else cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
