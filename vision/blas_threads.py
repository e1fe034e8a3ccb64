"""A limit on the threads of NumPy's matrix products."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)


def use_one_blas_thread() -> AbstractContextManager[object]:
    """For a loop of small products, between which the other threads would spin. It affects the whole process."""
    return _get_controller().limit(limits=1, user_api="blas")
