"""Runs builds in child processes that a test can kill."""

import multiprocessing
import os
import signal
import time

# Forked from a process that has the libraries loaded, so that a kill interrupts the build and not `import torch`.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *("inshuman.flows.build", "inshuman.models.detr", "inshuman.models.sam", "inshuman.models.dino"),
        *("inshuman.storage.backends.lakefs", "aiobotocore.client", "s3fs", "matplotlib.figure"),
        *("inshuman.models.onnx_runtime", "prefect.settings"),
    ]
)


def _run_build(environment, options):
    import inshuman

    os.environ.update(environment)
    inshuman.build(**options)


def start_build(**options):
    process = CONTEXT.Process(target=_run_build, args=(dict(os.environ), options))
    process.start()
    return process


def kill_process(process):
    """Send SIGKILL to `process`, and return whether it was still running."""
    if process.is_alive():
        os.kill(process.pid, signal.SIGKILL)
    process.join()
    return process.exitcode == -signal.SIGKILL


def wait_until(condition, timeout_seconds=120, pause=0.01):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(pause)
