"""Memoises `lite`'s networks and PatchMatch, to which many tests pass the same sample photos."""

import pickle
import uuid
from functools import wraps
from hashlib import sha1

import numpy as np

from inshuman.models.onnx_runtime import OnnxRunner
from inshuman.models.patchmatch import PatchMatch

MAX_BYTES = 2**30
"""Written by each test process."""


class NetworkMemo:
    """Keeps the results in `directory`, which the test processes share."""

    def __init__(self, directory, monkeypatch):
        self.is_enabled = True
        self._directory = directory
        self._byte_count = 0
        initialize = OnnxRunner.__init__

        def initialize_with_name(runner, name, checked, thread_count):
            initialize(runner, name, checked, thread_count)
            runner.graph_name = checked.graph_name

        monkeypatch.setattr(OnnxRunner, "__init__", initialize_with_name)
        monkeypatch.setattr(OnnxRunner, "__call__", self._memoize_method(OnnxRunner.__call__))
        monkeypatch.setattr(PatchMatch, "fill", self._memoize_method(PatchMatch.fill))

    def _memoize_method(self, method):
        @wraps(method)
        def call_memoized(model, *arrays):
            if not self.is_enabled:
                return method(model, *arrays)
            path = self._directory / f"{getattr(model, 'graph_name', 'patchmatch')}-{_hash_arrays(arrays)}"
            if path.exists():
                return pickle.loads(path.read_bytes())
            result = method(model, *arrays)
            if self._byte_count < MAX_BYTES:
                temporary_path = path.with_name(uuid.uuid4().hex)
                self._byte_count += temporary_path.write_bytes(pickle.dumps(result))
                temporary_path.replace(path)
            return result

        return call_memoized


def _hash_arrays(arrays):
    digest = sha1(repr([(array.shape, array.dtype) for array in arrays]).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()
