"""The CPU runtime, and batching for CUDA."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from support.photos import BUS, analyze_image, load_image
from support.processes import wait_until

from inshuman.models.batching import MAX_BATCH_SIZE, BatchScheduler
from inshuman.models.onnx_runtime import OnnxRunner, get_graph_path
from inshuman.models.precision import CHECKED_WEIGHTS
from inshuman.models.presets import PRESETS, Models
from inshuman.models.runtime import _has_gpu_driver
from inshuman.models.torch_networks import DetrNetwork, DinoNetwork
from inshuman.schemas.settings import Settings
from inshuman.storage.cache import Cache
from inshuman.vision.analyzed_image import PROBE_INPUT_SIDE, AnalyzedImage

DINO = PRESETS["lite"]["probes"]
ERASE_AND_LIST_MODULES = """
import sys
import inshuman
inshuman.erase(sys.argv[1], out=sys.argv[2], preset="lite")
print(*sys.modules)
"""


@pytest.mark.skipif(_has_gpu_driver(), reason="PyTorch is imported to query the GPU")
def test_lite_erases_without_importing_pytorch(tmp_path):
    command = [sys.executable, "-c", ERASE_AND_LIST_MODULES, BUS, tmp_path]
    modules = subprocess.check_output(command, text=True).split()
    assert (tmp_path / "bus.background.png").exists()
    assert "torch" not in modules


@pytest.mark.parametrize("name", CHECKED_WEIGHTS)
def test_graph_contains_no_weights(name):
    assert get_graph_path(CHECKED_WEIGHTS[name]).stat().st_size < 2**20


@pytest.mark.parametrize("name", CHECKED_WEIGHTS)
def test_graph_uses_only_standard_operators(name):
    graph = onnx.load(get_graph_path(CHECKED_WEIGHTS[name]), load_external_data=False).graph
    assert {node.domain for node in graph.node} == {""}


def test_cached_quantized_model_gives_equal_outputs_without_the_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("INSHUMAN_WEIGHTS", str(tmp_path))
    image = load_image(BUS)[:112, :112].copy()
    expected = OnnxRunner(DINO, CHECKED_WEIGHTS[DINO], 1)(image)
    assert [path.suffix for path in (tmp_path / "int8").iterdir()] == [".onnx"]
    monkeypatch.delattr("inshuman.models.onnx_runtime.load_checkpoint")
    np.testing.assert_equal(OnnxRunner(DINO, CHECKED_WEIGHTS[DINO], 1)(image), expected)


def test_network_loads_if_the_weights_directory_is_not_writable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("INSHUMAN_WEIGHTS", str(tmp_path / "file/weights"))
    tokens, _ = OnnxRunner(DINO, CHECKED_WEIGHTS[DINO], 1)(load_image(BUS)[:112, :112].copy())
    assert tokens.shape == (65, 384)


def test_queued_images_of_any_shape_share_a_batch_and_get_their_own_results():
    batch_sizes = []
    is_released = threading.Event()

    def run_batch(images):
        batch_sizes.append(len(images))
        is_released.wait()
        return [image.max() for image in images]

    batched = BatchScheduler(run_batch)
    images = [np.full(1 + index % 3, index) for index in range(12)]
    with ThreadPoolExecutor(12) as pool:
        futures = [pool.submit(batched, images[0])]
        wait_until(lambda: batch_sizes)
        futures += [pool.submit(batched, image) for image in images[1:]]
        wait_until(lambda: len(batched._waiting) == 11)
        is_released.set()
    assert [future.result() for future in futures] == list(range(12))
    assert batch_sizes == [1, MAX_BATCH_SIZE, 11 - MAX_BATCH_SIZE]


def test_error_of_a_batch_reaches_its_caller_and_not_the_next():
    batched = BatchScheduler(lambda images: [image.max() for image in images])
    with pytest.raises(ValueError, match="zero-size"):
        batched(np.empty(0))
    assert batched(np.ones(1)) == 1


@pytest.mark.parametrize(
    ("network_class", "role", "stride"), [(DetrNetwork, "people", 32), (DinoNetwork, "appearance", 14)]
)
def test_padded_batch_gives_each_image_the_features_that_it_has_alone(network_class, role, stride):
    network = network_class(PRESETS["lite"][role]).eval()
    photo = load_image(BUS)[400:, 50:]
    crops = [photo[: rows * stride, : columns * stride].copy() for rows, columns in ((4, 3), (2, 5))]
    with torch.inference_mode():
        images = [network.normalize_images(torch.from_numpy(crop)[None]) for crop in crops]
        expected = [list(network.encode_images([image])[0]) for image in images]
        actual = [list(features) for features in network.encode_images(images)]
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


def test_window_detection_finds_the_same_person_in_image_coordinates():
    photo = analyze_image(load_image(BUS))
    person = min(photo.subjects, key=lambda box: box.left)
    boxes = [detection.box for detection in photo.detect_in_window(person.expand(60)) if detection.label == "person"]
    assert max(box.compute_iou(person) for box in boxes) > 0.85


def test_cached_patch_features_equal_the_first_result_and_are_close_to_the_networks(tmp_path):
    pixels = load_image(BUS)[::3, ::3].copy()
    models = Models(Settings(preset="lite"))
    features = AnalyzedImage("bus", lambda: pixels, models, Cache(tmp_path)).patch_features
    np.testing.assert_equal(AnalyzedImage("bus", pytest.fail, models, Cache(tmp_path)).patch_features, features)
    assert (features * models.probes.embed(pixels, PROBE_INPUT_SIDE)[1]).sum(2).min() > 0.999
