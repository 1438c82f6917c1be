import pytest

from cruxd.state.records.benchmark import Alternative
from cruxd.state.records.times import DAY
from tests.support import known_board as made_up
from tests.support import tapes
from tests.support.news_archive import tiny_model
from tests.support.shell import write_config


@pytest.fixture(scope="session")
def known_db(tmp_path_factory):
    return made_up.replayed(tmp_path_factory.mktemp("known") / "known.db", made_up.tape())


@pytest.fixture(scope="session")
def apart(tmp_path_factory):
    """Two models that never met, one that only missed, and one on each of the other boards."""
    jump = tapes.START + 3 * DAY
    moves = {"m0": (0.4, 0.6), "m1": (0.4, 0.5), "m2": (0.5, 0.8), "m3": (0.5, 0.2)}
    outcomes = (Alternative("m2", "North"), Alternative("m3", "South"))
    tape = tapes.tape(
        [tapes.market(n) for n in range(4)],
        [row for m, move in moves.items() for row in tapes.readings(m, tapes.step(jump, *move))],
        windows=[tapes.window("m0"), tapes.window("m1"), tapes.window("m2", alternatives=outcomes)],
        cruxes=[
            tapes.crux("old", jump),
            tapes.crux("absent", None, None, status="missed", recorded=False),
            tapes.crux("new", jump, market_id="m1"),
            tapes.crux("browser", jump, board="open"),
            tapes.crux("old", jump, market_id="m2", board="categorical"),
        ],
    )
    return made_up.replayed(tmp_path_factory.mktemp("apart") / "apart.db", tape)


@pytest.fixture(scope="session")
def embedding(tmp_path_factory):
    """A configuration whose embedding model knows two words."""
    folder = tmp_path_factory.mktemp("embedding")
    model = tiny_model(folder / "model", ["ferry", "premier"])
    return write_config(folder / "cruxd.toml", {"news": {"embedding_model": model}})
