"""Runs Python on a chosen checkout of inshuman, so that two versions can be timed side by side."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

CURRENT_CHECKOUT = Path(__file__).resolve().parents[1]
SLICE_SECONDS = {"older": 2, "current": 1}
"""In about the ratio of their times, so that both span the same period."""


def list_checkouts(older_checkout: Path | None) -> dict[str, Path]:
    """Return the checkouts by label. The repository is the package, so `older_checkout` must be named inshuman."""
    if older_checkout is None:
        return {"current": CURRENT_CHECKOUT}
    if older_checkout.name != "inshuman" or not (older_checkout / "__init__.py").is_file():
        sys.exit(f"{older_checkout} must be a checkout in a directory named inshuman.")
    return {"older": older_checkout.resolve(), "current": CURRENT_CHECKOUT}


def run_python(checkout: Path, *arguments: Any, **environment: str) -> str:
    """Return the child's standard output. Exit with its error output if it fails."""
    return read_output(start_python(checkout, *arguments, **environment))


def start_python(checkout: Path, *arguments: Any, **environment: str) -> subprocess.Popen[str]:
    variables = os.environ | {"PYTHONPATH": str(checkout.parent)} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def read_output(process: subprocess.Popen[str]) -> str:
    output, error_output = process.communicate()
    if process.returncode:
        sys.exit(f"Exit status {process.returncode} of {process.args}:\n{output[-1000:]}{error_output[-3000:]}")
    return output


def time_interleaved(processes: dict[str, subprocess.Popen[str]]) -> dict[str, float]:
    """Return the seconds that each of the new `processes` runs, when they alternate in exclusive time slices.

    A shared machine's speed changes by half within minutes, which would distort the ratio of consecutive runs.
    """
    seconds = dict.fromkeys(processes, 0.0)
    for process in processes.values():
        process.send_signal(signal.SIGSTOP)
    while any(process.returncode is None for process in processes.values()):
        for label, process in processes.items():
            start_time = time.perf_counter()
            process.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(SLICE_SECONDS[label])
            process.send_signal(signal.SIGSTOP)
            seconds[label] += time.perf_counter() - start_time
    return seconds
