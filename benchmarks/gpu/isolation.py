"""Runs one measurement in a process of its own."""

import argparse
import json
import multiprocessing
import os
import sys
import time
from importlib import import_module
from pathlib import Path

RESULT_PREFIX = "RESULT "


def run_measurement(name: str, options: argparse.Namespace, log_path: Path) -> None:
    with log_path.open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    import torch

    module_name, *arguments = name.split("/")
    result = import_module(f"measure_{module_name}").run_benchmark(options, *arguments)
    device_name = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    print(RESULT_PREFIX + json.dumps(result | {"device": device_name}), flush=True)


def spawn_measurement(name: str, options: argparse.Namespace) -> bool:
    """Print the result, or the end of the log. Return whether the process succeeded."""
    log_path = options.output / f"{name.replace('/', '-')}.log"
    process = multiprocessing.Process(target=run_measurement, args=(name, options, log_path))
    start_time = time.perf_counter()
    process.start()
    process.join()
    log = log_path.read_text()
    results = [line.removeprefix(RESULT_PREFIX) for line in log.splitlines() if line.startswith(RESULT_PREFIX)]
    summary = results[0] if results else f"exit status {process.exitcode}\n{log[-700:]}"
    print(f"{name} ({time.perf_counter() - start_time:.0f} s): {summary}", flush=True)
    return process.exitcode == 0
