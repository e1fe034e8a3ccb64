"""Control of Python's garbage collector while many long-lived objects are created."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MIN_FROZEN_OBJECTS = 50_000


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Use this only where no large cyclic garbage is made. Reference counting still frees frozen objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > MIN_FROZEN_OBJECTS:
            gc.freeze()  # or each later collection would traverse them
        if was_enabled:
            gc.enable()
