import pytest

from cruxd.state.files import open_for_writing


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "replay.db", "replay") as database:
        yield database
