import pytest

from cruxd.sandbox.server import serve
from cruxd.state.files import open_for_writing
from tests.support.assessment_setup import AssessmentSetup


@pytest.fixture
async def assessed(tmp_path):
    with open_for_writing(tmp_path / "cruxd.db", "replay") as db:
        made = AssessmentSetup(db)
        async with serve(made.host) as made.url:
            yield made
