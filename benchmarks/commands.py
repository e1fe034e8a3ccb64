"""Seconds for each command, and for its Python function in a warm process, on small and large inputs.

    python benchmarks/commands.py DATA OUT [--beside OLDER_CHECKOUT] [--pairs COUNT]

The small store is `demo`'s, and the large one comes from each checkout's growth.py with COUNT pairs. `build`,
`review` and `train` have benchmarks of their own, and `accept-loss` needs a damaged store.
"""

import argparse
import json
from pathlib import Path

from checkouts import list_checkouts, run_python
from common import copy_files, list_photos_by_role

TIMING_SCRIPT = Path(__file__).with_name("command_timings.py")
CASE_COUNT = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--pairs", type=int, default=1000)
    options = parser.parse_args()
    paths_by_role = list_photos_by_role(options.data, "hires")
    output_directory = options.out.absolute()
    people = copy_files(paths_by_role["full_body"][-CASE_COUNT:], output_directory / "people")
    scenes = copy_files(paths_by_role["scene"][-CASE_COUNT:], output_directory / "scenes")
    timings = {}
    for label, checkout in list_checkouts(options.beside).items():
        directory = output_directory / label
        run_python(checkout, checkout / "benchmarks/growth.py", directory, options.pairs)
        output = run_python(checkout, TIMING_SCRIPT, people, scenes, directory / "store", directory / "runs")
        timings[label] = json.loads(output.splitlines()[-1])
    print(f"{'command (function)':40}", *(f"{label:>16}" for label in timings))
    for name in timings["current"]:
        print(f"{name:40}", *(f"{column.get(name, ''):>16}" for column in timings.values()))


if __name__ == "__main__":
    main()
