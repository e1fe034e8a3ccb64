"""Run the allow-listed networks in int8 on a CPU, without importing PyTorch."""

import os
import platform
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
import onnxruntime
from safetensors import safe_open

from ..schemas.hashing import compute_sha256, compute_stable_hash
from ..schemas.vision import Floats, Pixels
from .hub import load_pretrained
from .precision import CheckedWeights
from .weights import get_weights_directory, get_weights_path


class OnnxRunner:
    """Thread-safe. With a `thread_count` of 1, a call runs on the calling thread only."""

    def __init__(self, name: str, checked: CheckedWeights, thread_count: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        cache_path = _get_cache_path(checked)
        with TemporaryDirectory() as staging_directory:
            path = cache_path
            if not path.exists():
                path = Path(staging_directory, path.name)
                _write_quantized_model(name, checked, path)
                with suppress(OSError):  # the weights directory may be read-only
                    _copy_atomically(path, cache_path)
            self._session = _create_session(path, options)
        self._input_names = [graph_input.name for graph_input in self._session.get_inputs()]

    def __call__(self, image: Pixels, *prompts: Floats) -> Sequence[Floats]:
        inputs = dict(zip(self._input_names, [image, *prompts], strict=True))
        return cast("Sequence[Floats]", self._session.run(None, inputs))


def _get_cache_path(checked: CheckedWeights) -> Path:
    """Return the path of the quantised model, which loads about five times faster than the checkpoint."""
    graph_hash = compute_sha256(get_graph_path(checked).read_bytes())
    key = compute_stable_hash(graph_hash, checked.sha256, onnxruntime.__version__, platform.machine())
    return get_weights_directory() / "int8" / f"{checked.graph_name}-{key[:12]}.onnx"


def _write_quantized_model(name: str, checked: CheckedWeights, output_path: Path) -> None:
    """Bind the checkpoint to its graph, and let ONNX Runtime fold the nodes that quantise it."""
    import onnx

    graph_path = get_graph_path(checked)
    initializers = onnx.load(graph_path, load_external_data=False).graph.initializer
    keys = [tensor.name for tensor in initializers if tensor.data_location == onnx.TensorProto.EXTERNAL]
    checkpoint = load_checkpoint(name, keys)
    weights = [onnxruntime.OrtValue.ortvalue_from_numpy(checkpoint[key]) for key in keys]
    options = onnxruntime.SessionOptions()
    options.add_external_initializers(keys, weights)
    # The next level depends on the CPU's instruction set, and machines may share the file.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(output_path)
    _create_session(graph_path, options)


def _create_session(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    disabled_optimizers = ["QDQPropagationTransformer"]  # it selects a uint8 MaxPool that is ten times slower
    return onnxruntime.InferenceSession(
        path, options, ["CPUExecutionProvider"], disabled_optimizers=disabled_optimizers
    )


def _copy_atomically(source_path: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        with source_path.open("rb") as source, temporary_path.open("wb") as file:
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def get_graph_path(checked: CheckedWeights) -> Path:
    return Path(__file__).parent / "graphs" / f"{checked.graph_name}.onnx"


def load_checkpoint(name: str, keys: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Return at least the tensors `keys` (default: all) of model `name`, under the keys of its publisher."""

    def read_tensors(directory: str) -> dict[str, np.ndarray]:
        with safe_open(Path(directory, "model.safetensors"), "numpy") as file:
            return {key: file.get_tensor(key) for key in keys or file.keys()}

    if not name.endswith(".pth"):
        return load_pretrained(name, read_tensors)
    import torch

    tensors = torch.load(get_weights_path(name), map_location="cpu", weights_only=True)
    return {key: tensor.numpy() for key, tensor in tensors.items()}
