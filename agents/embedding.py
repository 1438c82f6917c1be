"""Sentence vectors from a small local model, which the daemon can do without."""

import asyncio
import hashlib
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import structlog

from cruxd.agents.relevance import Vectors
from cruxd.state.records.text import storable

log = structlog.get_logger()

A = TypeVar("A")
R = TypeVar("R")

_TOKENIZER = "tokenizer.json"
# The first that a model has is used. Quantised weights are a quarter the size and twice as quick.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
_MAX_TOKENS = 128
_MAX_CHARACTERS = 2_000
_BATCH = 16
_BATCH_TOKENS = 512  # with padding. The memory that a batch needs is never given back
_DOWNLOAD_WAIT_S = 5.0  # a longer download goes on in the background
_RETRY_S = 1_800.0


class Embedder:
    """`model` is a Hugging Face name or a folder with the same files; "" turns embedding off."""

    def __init__(self, model: str, download_wait_s: float | None = None, threads: int = 1) -> None:
        self.model = model
        self._threads = threads
        # Its own threads, since the allocator keeps a heap for each one that has run the model.
        self._pool = ThreadPoolExecutor(threads, "embedding")
        self._download_wait_s = download_wait_s
        self._encoder: _Encoder | None = None
        self._download: Future[None] | None = None
        self._retry_at = 0.0
        self._complained = False
        self._loading = asyncio.Lock()

    async def embed(self, texts: Sequence[str]) -> Vectors | None:
        """One unit vector a text, or None while the model cannot be had."""
        if not self.model or not texts:
            return None
        try:
            async with self._loading:
                if self._encoder is None and time.monotonic() >= self._retry_at:
                    await self._load()
            if self._encoder is None:
                return None
            vectors = await self._in_batches(self._encoder, texts)
        except Exception as error:  # the hub, the tokenizer and the runtime share no narrower base
            self._encoder = None
            self._retry_at = time.monotonic() + _RETRY_S
            self._complain(f"{type(error).__name__}: {error}")
            return None
        if self._complained:
            self._complained = False
            log.info("embedding_restored", model=self.model)
        return vectors

    async def fingerprint(self) -> str | None:
        """A digest of the model's files, or None while it cannot be had."""
        if await self.embed([""]) is None:
            return None
        return await asyncio.to_thread(_digest, self.model)

    async def _in_batches(self, encoder: "_Encoder", texts: Sequence[str]) -> Vectors:
        """A batch is queued only when a thread is free, so no search or stop waits long."""
        clean = [storable(text[:_MAX_CHARACTERS]) for text in texts]
        batches = _batches(await self._in_pool(encoder.lengths, clean) if clean[1:] else [1])
        slots = asyncio.Semaphore(self._threads)

        async def encode(batch: list[int]) -> Vectors:
            async with slots:
                return await self._in_pool(encoder.encode, [clean[place] for place in batch])

        vectors = np.concatenate(await asyncio.gather(*map(encode, batches)))
        return vectors[np.argsort(np.concatenate(batches))]

    async def _in_pool(self, work: Callable[[A], R], argument: A) -> R:
        return await asyncio.get_running_loop().run_in_executor(self._pool, work, argument)

    async def _load(self) -> None:
        if self._download is None and not await asyncio.to_thread(_local_files, self.model):
            self._download = _start_download(self.model)
            give_up_at = time.monotonic() + (self._download_wait_s or _DOWNLOAD_WAIT_S)
            while not self._download.done() and time.monotonic() < give_up_at:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        if self._download is not None:
            if not self._download.done():
                self._complain("still downloading")
                return
            finished, self._download = self._download, None
            finished.result()
        self._encoder = await self._in_pool(_Encoder, self.model)

    def _complain(self, error: str) -> None:
        if not self._complained:
            self._complained = True
            log.warning(
                "embedding_unavailable", model=self.model, error=error.splitlines()[0][:300]
            )


def try_local(model: str) -> Vectors | None:
    """One vector from the files on disk, or None if they have yet to be downloaded."""
    return _Encoder(model).encode(["A trial."]) if _local_files(model) else None


class _Encoder:
    def __init__(self, model: str) -> None:
        # Official onnxruntime builds upload telemetry unless this is set before the import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        import onnxruntime
        from tokenizers import Padding, Tokenizer, Truncation

        tokenizer_file, weights_file = _local_files(model)
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.truncation = Truncation(max_length=_MAX_TOKENS)
        tokenizer.padding = Padding()
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it would keep the most that any batch ever needed
        self._session = onnxruntime.InferenceSession(
            weights_file, options, providers=["CPUExecutionProvider"]
        )

    def lengths(self, texts: list[str]) -> list[int]:
        return [sum(each.attention_mask) for each in self._tokenizer.encode_batch(texts)]

    def encode(self, texts: list[str]) -> Vectors:
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encodings], dtype=np.int64)
        mask = np.array([each.attention_mask for each in encodings], dtype=np.int64)
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {each.name: offered[each.name] for each in self._session.get_inputs()}
        tokens = self._session.run(None, inputs)[0]
        sums = np.einsum("ntd,nt->nd", tokens, mask.astype(np.float32))
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        return np.asarray(sums / np.maximum(lengths, 1e-9), dtype=np.float32)


def _batches(lengths: list[int]) -> list[list[int]]:
    """The texts' places. Texts of like length share a batch, for less padding."""
    batches: list[list[int]] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or len(batches[-1]) >= min(_BATCH, _BATCH_TOKENS // max(lengths[place], 1)):
            batches.append([])
        batches[-1].append(place)
    return batches


def _digest(model: str) -> str:
    digest = hashlib.sha256()
    for path in _local_files(model):
        with Path(path).open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _local_files(model: str) -> list[str]:
    """The model's tokenizer and weights, or nothing if they have yet to be downloaded."""
    folder = Path(model).expanduser()
    if folder.is_dir() or model.startswith(("/", ".", "~")):
        weights = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
        if not (weights and (folder / _TOKENIZER).is_file()):
            raise FileNotFoundError(f"{folder} must hold {_TOKENIZER} and {' or '.join(_WEIGHTS)}")
        return [str(folder / _TOKENIZER), str(weights[0])]

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache

    tokenizer, *choices = (try_to_load_from_cache(model, name) for name in (_TOKENIZER, *_WEIGHTS))
    cached = [path for path in choices if isinstance(path, str)]
    return [tokenizer, cached[0]] if cached and isinstance(tokenizer, str) else []


def _start_download(model: str) -> Future[None]:
    """On a daemon thread, since Python would wait at exit for an executor's hanging download."""
    outcome: Future[None] = Future()

    def download() -> None:
        try:
            from huggingface_hub import hf_hub_download
            from huggingface_hub.errors import RemoteEntryNotFoundError
            from huggingface_hub.utils.tqdm import disable_progress_bars

            disable_progress_bars()  # they would break up the JSON log
            hf_hub_download(model, _TOKENIZER)
            try:
                hf_hub_download(model, _WEIGHTS[0])
            except RemoteEntryNotFoundError:
                hf_hub_download(model, _WEIGHTS[1])
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=download, name="embedding-download", daemon=True).start()
    return outcome
