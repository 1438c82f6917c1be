"""Ways to spend less time on a large import."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast


@contextmanager
def uncollected_imports() -> Iterator[None]:
    """Keep the garbage collector off the libraries, since its walk of them stalls every task."""
    before = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > before:
            gc.freeze()
        gc.enable()


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Make the import of a module fail meanwhile, unless it is loaded already."""
    loaded = cast(dict[str, object], sys.modules)
    loaded.setdefault(module, None)
    try:
        yield
    finally:
        if loaded[module] is None:
            del loaded[module]
