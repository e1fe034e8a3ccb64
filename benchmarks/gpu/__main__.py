"""Measure the product beside its baselines on a GPU, with full-size random weights and no download.

    python benchmarks/gpu [--tiny] [--baseline BASELINE.py] [--output DIRECTORY] [PATTERN ...]

Each measurement is a process of its own. `PATTERN` selects measurements by name, as in `'train/qwen/*'`. `--tiny`
uses tiny networks, for a CPU. `--baseline` is the plain erase script, which needs pypatchmatch.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from isolation import spawn_measurement

from inshuman.models.runtime import get_device

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")

TRAINING_VARIANTS = ("plain", "eager", "compiled", "fp8", "24gb", "24gb-fp8")
MEASUREMENTS = [
    *(f"photos/{variant}" for variant in ("erase-baseline", "erase", "build")),
    *(f"train/{backbone}/{variant}" for backbone in ("klein", "qwen") for variant in TRAINING_VARIANTS),
    *(f"insert/{backbone}/{variant}" for backbone in ("klein", "qwen") for variant in ("plain", "compiled", "24gb")),
    *(f"teleport/{variant}" for variant in ("literal", "generator")),
    *(f"counts/{backbone}" for backbone in ("klein", "qwen")),
    *(
        f"activations/{backbone}/{variant}"
        for backbone in ("klein", "qwen")
        for variant in ("eager", "compiled", "fp8")
    ),
]
"""A name is a module of this directory, then the arguments of its `run_benchmark`."""
PRELOADED_MODULES = [
    "random_pipelines",
    "inshuman.trainer.training",
    *(f"inshuman.models.{name}" for name in ("editors.klein", "editors.qwen", "sdxl")),
]
"""Imported once for `--tiny` on a CPU, where they take longer than most measurements. CUDA does not survive a fork."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--baseline", type=lambda path: Path(path).resolve())
    parser.add_argument("--output", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES if options.tiny and get_device() == "cpu" else [])
    names = [name for pattern in options.patterns for name in MEASUREMENTS if fnmatch(name, pattern)]
    names = [name for name in names if options.baseline or name != "photos/erase-baseline"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.output = options.output or Path(temporary_directory)
        options.output.mkdir(parents=True, exist_ok=True)
        successes = [spawn_measurement(name, options) for name in names]
    sys.exit(not all(successes))


if __name__ == "__main__":
    main()
