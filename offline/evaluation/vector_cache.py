"""Keeps a tape's headline vectors on disk, so that only a first evaluation pays for them."""

import hashlib
import math
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import structlog
from numpy.typing import NDArray

from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import Vectors
from cruxd.state.database import to_json

log = structlog.get_logger()

_MAX_THREADS = 8
_HELD = 60_000  # headlines in memory: enough for the searches of a month's cruxes


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cruxd/vectors").expanduser()


class CachedEmbedder(Embedder):
    """A file holds one set of headlines, and is named by a digest of them and of the model.

    With quantised weights a vector depends slightly on its batch. A set is always embedded
    whole, so a run gives the same figures whether the cache was cold or warm.
    """

    def __init__(self, model: str, folder: Path) -> None:
        super().__init__(model, math.inf, threads=min(os.cpu_count() or 1, _MAX_THREADS))
        self.digest: str | None = None  # None while there is no model
        self._folder = folder
        self._held: dict[str, NDArray[np.float16]] = {}

    async def open(self) -> None:
        self.digest = await self.fingerprint()
        if self.digest is None:
            self.model = ""  # its coming back halfway would make the figures mean nothing

    async def expect(self, titles: Sequence[str]) -> None:
        """Have these headlines' vectors at hand."""
        if self.digest is None or not titles:
            return
        distinct = list(dict.fromkeys(titles))
        name = hashlib.sha256(to_json([self.digest, distinct]).encode()).hexdigest()
        path = self._folder / f"{name}.npy"
        vectors = _read(path, len(distinct))
        if vectors is None:
            fresh = await super().embed(distinct)
            if fresh is None:
                return
            vectors = fresh.astype(np.float16)
            _write(path, vectors)
        for title in [*distinct, *list(self._held)[: max(0, len(self._held) - _HELD)]]:
            self._held.pop(title, None)
        self._held.update(zip(distinct, vectors, strict=True))

    async def embed(self, texts: Sequence[str]) -> Vectors | None:
        missing = [text for text in texts if text not in self._held]
        if len(missing) == len(texts):
            return await super().embed(texts)
        fresh = await super().embed(missing) if missing else np.empty(0)
        if fresh is None:
            return None
        rows = iter(fresh)
        return np.array([self._held[t] if t in self._held else next(rows) for t in texts], "f4")


def _read(path: Path, rows: int) -> NDArray[np.float16] | None:
    with suppress(OSError, ValueError, EOFError):  # absent or damaged, so made again
        vectors: NDArray[np.float16] = np.load(path)
        if vectors.ndim == 2 and len(vectors) == rows:
            return vectors
    return None


def _write(path: Path, vectors: NDArray[np.float16]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.save(draft := Path(scratch, path.name), vectors)
            draft.replace(path)
    except OSError as error:
        log.warning("vectors_not_cached", folder=str(path.parent), error=error.strerror)
