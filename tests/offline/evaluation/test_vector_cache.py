import numpy as np
import pytest
from structlog.testing import capture_logs

from cruxd.offline.evaluation.vector_cache import CachedEmbedder
from tests.support.news_archive import tiny_model

TITLES = ["ferry", "premier", "ferry"]
VECTORS = [[0, 1], [1, 0], [0, 1]]


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "model", ["premier", "ferry"])


async def embedded(model, folder, texts=TITLES):
    embedder = CachedEmbedder(model, folder)
    await embedder.open()
    await embedder.expect(TITLES)
    return await embedder.embed(texts)


async def test_a_second_run_reads_the_disk_and_embeds_only_what_is_new(model, tmp_path):
    np.testing.assert_array_equal(await embedded(model, tmp_path / "cache"), VECTORS)
    [file] = (tmp_path / "cache").iterdir()
    np.save(file, -np.load(file))
    mixed = await embedded(model, tmp_path / "cache", ["premier", "a ferry", "ferry"])
    np.testing.assert_array_equal(mixed, [[-1, 0], [0, 1], [0, -1]])


async def test_another_model_does_not_get_these_vectors(model, tmp_path):
    await embedded(model, tmp_path / "cache")
    other = tiny_model(tmp_path / "other", ["ferry", "premier"])
    np.testing.assert_array_equal(await embedded(other, tmp_path / "cache"), np.fliplr(VECTORS))


@pytest.mark.parametrize("kept", [0, 20, -2])
async def test_a_damaged_file_is_made_again(model, tmp_path, kept):
    await embedded(model, tmp_path / "cache")
    [file] = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    np.testing.assert_array_equal(await embedded(model, tmp_path / "cache"), VECTORS)


async def test_a_cache_that_cannot_be_written_is_done_without(model, tmp_path):
    (tmp_path / "file").touch()
    with capture_logs() as logs:
        np.testing.assert_array_equal(await embedded(model, tmp_path / "file/cache"), VECTORS)
    assert [entry["event"] for entry in logs] == ["vectors_not_cached"]
