"""Inference in worker processes."""

import os
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.photos import draw_street

from inshuman.models.presets import Models
from inshuman.schemas.errors import InshumanError
from inshuman.schemas.progress import ignore_progress
from inshuman.schemas.settings import Settings
from inshuman.storage.cache import Cache
from inshuman.tasks.execution import processes
from inshuman.tasks.execution.executor import InferenceRequest, StageExecutor
from inshuman.tasks.execution.processes import ProcessExecutor, open_local_executor
from inshuman.vision.analyzed_image import AnalyzedImage


def test_later_requests_run_in_a_process_that_fills_the_cache_and_whose_death_is_reported(tmp_path):
    models = Models(Settings(preset="lite"))
    images = [AnalyzedImage.from_pixels(draw_street(seed, (96, 64)), models, Cache(tmp_path)) for seed in range(3)]
    requests = [InferenceRequest([image]) for image in images]
    with closing(ProcessExecutor(1, ignore_progress)) as executor:
        results = [executor.run_inference(lambda image: (os.getpid(), image.size), [request]) for request in requests]
        with pytest.raises(InshumanError, match="lack of memory"):
            executor.run_inference(lambda _: os._exit(1), requests[:1])
    assert [process_id == os.getpid() for [(process_id, _)] in results] == [True, True, False]
    assert AnalyzedImage(images[2].id, pytest.fail, models, Cache(tmp_path)).size == results[2][0][1] == (96, 64)


def test_two_processes_run_at_the_same_time_and_return_results_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "THREADED_REQUESTS_PER_WORKER", 0)
    image = AnalyzedImage.from_pixels(draw_street(0, (96, 64)), Models(Settings(preset="lite")), Cache(tmp_path))
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)

    def open_pipe(_, mode):
        """Opening either end of a FIFO blocks until the other end is open."""
        with pipe_path.open(mode):
            return mode, os.getpid()

    with closing(ProcessExecutor(2, ignore_progress)) as executor:
        results = executor.map_inference(
            "stage", open_pipe, ["rb", "wb"], lambda mode: InferenceRequest([image], [mode]), lambda _, result: result
        )
    modes, process_ids = zip(*results, strict=True)
    assert modes == ("rb", "wb")
    assert len({os.getpid(), *process_ids}) == 3


@pytest.mark.parametrize(
    ("worker_count", "core_count", "memory_gib", "device", "expected"),
    [
        (16, 16, 64, "cpu", (ProcessExecutor, 16)),
        (16, 16, 20, "cpu", (ProcessExecutor, 10)),
        (16, 16, 8, "cpu", (StageExecutor, 16)),
        (16, 2, 64, "cpu", (StageExecutor, 16)),
        (8, 16, 64, "cpu", (StageExecutor, 8)),
        (16, 16, 64, "cuda", (StageExecutor, 16)),
    ],
)
def test_processes_need_many_cores_enough_memory_and_no_gpu(
    worker_count, core_count, memory_gib, device, expected, monkeypatch
):
    monkeypatch.setattr(processes, "MAX_THREADED_CORE_COUNT", 8)
    monkeypatch.setattr(processes, "count_cores", lambda: core_count)
    monkeypatch.setattr(processes, "get_device", lambda: device)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=memory_gib * 2**30))
    with open_local_executor(worker_count, ignore_progress) as executor:
        assert (type(executor), executor.worker_count) == expected
