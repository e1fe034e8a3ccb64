"""`lite`'s models return identical results in any thread and process, and with any thread count."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.photos import BUS, load_image

from inshuman.models.presets import PRESETS, Models
from inshuman.schemas.settings import Settings
from inshuman.schemas.vision import Box

PHOTO = load_image(BUS)[::3, ::3].copy()
HOLE = np.pad(np.ones((160, 70), bool), 100)
CALLS = {
    "people": ("detect", ()),
    "masks": ("segment", ([Box(16, 132, 82, 301), Box(74, 135, 115, 287)],)),
    "appearance": ("embed", (224,)),
    "inpainting": ("fill", (HOLE, np.zeros_like(HOLE))),
}
RUN_WITH_THREE_THREADS = """
import pickle, sys
from inshuman.models.runtime import limit_threads
limit_threads(3)
calls = pickle.load(sys.stdin.buffer)
results = {
    role: getattr(model_class(*options), method)(*arguments)
    for role, (model_class, options, method, arguments) in calls.items()
}
pickle.dump(results, sys.stdout.buffer)
"""


def get_model(role):
    return getattr(Models(Settings(preset="lite")), role)


def run_model(role, image):
    method, arguments = CALLS[role]
    return getattr(get_model(role), method)(image, *arguments)


@pytest.fixture(scope="module")
def subprocess_results():
    calls = {}
    for role, (method, arguments) in CALLS.items():
        name = PRESETS["lite"][role]
        options = (name,) if role == "inpainting" else (name, 3)
        calls[role] = type(get_model(role)), options, method, (PHOTO, *arguments)
    output = subprocess.check_output([sys.executable, "-c", RUN_WITH_THREE_THREADS], input=pickle.dumps(calls))
    return pickle.loads(output)


@pytest.mark.parametrize("role", CALLS)
def test_concurrent_calls_match_a_process_with_another_thread_count(role, subprocess_results):
    images = [PHOTO, PHOTO[::-1].copy(), PHOTO]
    with ThreadPoolExecutor(len(images)) as pool:
        first_result, _, second_result = pool.map(run_model, [role] * len(images), images)
    np.testing.assert_equal(first_result, subprocess_results[role])
    np.testing.assert_equal(second_result, subprocess_results[role])
