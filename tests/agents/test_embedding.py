import asyncio
import hashlib
import os
import sys

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from structlog.testing import capture_logs

from cruxd.agents import embedding
from cruxd.agents.embedding import Embedder
from tests.support.news_archive import tiny_model

MEANINGS = ["premier chancellor", "ferry"]


async def test_vectors_have_unit_length_and_keep_their_order(tmp_path):
    texts = ["premier " * 40, "ferry", "Chancellor ferry", "", "\ud800 ferry"] * 5
    vectors = await Embedder(tiny_model(tmp_path, MEANINGS)).embed(texts)
    half = 0.5**0.5
    expected = [[1, 0], [0, 1], [half, half], [0, 0], [0, 1]] * 5
    np.testing.assert_allclose(vectors, expected, atol=1e-6)


async def test_quantised_weights_are_preferred(tmp_path):
    model = tiny_model(tmp_path, MEANINGS)
    (tmp_path / "onnx/model.onnx").rename(tmp_path / "onnx/model_quantized.onnx")
    (tmp_path / "onnx/model.onnx").write_bytes(b"not to be read")
    np.testing.assert_allclose(await Embedder(model).embed(["ferry"]), [[0, 1]])


async def test_off_is_silent():
    with capture_logs() as logs:
        assert await Embedder("").embed(["ferry"]) is None
    assert logs == []


async def test_a_missing_model_is_logged_once_and_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "_RETRY_S", 0)
    embedder = Embedder(str(tmp_path))
    with capture_logs() as logs:
        assert await embedder.embed(["ferry"]) is None
        assert await embedder.embed(["ferry"]) is None
        tiny_model(tmp_path, MEANINGS)
        assert await embedder.embed(["ferry"]) is not None
    assert [entry["event"] for entry in logs] == ["embedding_unavailable", "embedding_restored"]
    assert "tokenizer.json" in logs[0]["error"]


async def test_a_damaged_model_is_done_without(tmp_path):
    model = tiny_model(tmp_path, MEANINGS)
    (tmp_path / "onnx/model.onnx").write_bytes(b"half a download")
    assert await Embedder(model).embed(["ferry"]) is None


@pytest.mark.parametrize("hub", ["hangs", "serves"])
async def test_a_download_holds_up_neither_the_caller_nor_the_exit(tmp_path, hub):
    tiny_model(tmp_path / "model", MEANINGS)
    over = asyncio.Event()

    async def file(request):
        if hub == "hangs":
            await over.wait()
        name = request.match_info["name"]
        if not (tmp_path / "model" / name).exists():  # it has no quantised weights
            return web.Response(status=404, headers={"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha1(name.encode()).hexdigest()}
        return web.Response(body=(tmp_path / "model" / name).read_bytes(), headers=headers)

    app = web.Application()
    app.router.add_get("/some/model/resolve/{revision}/{name:.+}", file)
    # A process of its own, since the hub's address is read at import and the exit is under test.
    script = f"""
import asyncio
from cruxd.agents import embedding
embedding._DOWNLOAD_WAIT_S = {0.5 if hub == "hangs" else 50}
print(asyncio.run(embedding.Embedder("some/model").embed(["ferry"])))
"""
    async with TestServer(app) as server:
        environment = {
            "PATH": os.environ["PATH"],
            "HF_ENDPOINT": str(server.make_url("")),
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_ETAG_TIMEOUT": "600",
        }
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-c", script, env=environment, stdout=asyncio.subprocess.PIPE
        )
        try:
            output, _ = await asyncio.wait_for(child.communicate(), 60)
        finally:
            over.set()
            if child.returncode is None:
                child.kill()
    assert child.returncode == 0
    assert output.decode().splitlines()[-1] == ("None" if hub == "hangs" else "[[0. 1.]]"), output
