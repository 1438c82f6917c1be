import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.brokers import mosquitto, nats  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Real samples and tapes. They are other people's, so the repository does not hold them."""
    folder = Path(os.environ.get("CRUXD_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "tapes").is_dir():
        pytest.skip("no shared samples at ../shared or $CRUXD_SHARED")
    return folder
