import pytest

from cruxd.state.records.benchmark import Alternative
from cruxd.state.records.times import DAY
from tests.daemon import rig
from tests.daemon.analysis import league as made_up
from tests.daemon.commands.shell import write_config
from tests.daemon.newsroom import tiny_model


@pytest.fixture(scope="session")
def league(tmp_path_factory):
    return made_up.replayed(tmp_path_factory.mktemp("league") / "league.db", made_up.tape())


@pytest.fixture(scope="session")
def apart(tmp_path_factory):
    """Two models that never met, one that only missed, and one on each of the other boards."""
    jump = rig.START + 3 * DAY
    moves = {"m0": (0.4, 0.6), "m1": (0.4, 0.5), "m2": (0.5, 0.8), "m3": (0.5, 0.2)}
    outcomes = (Alternative("m2", "North"), Alternative("m3", "South"))
    tape = rig.tape(
        [rig.market(n) for n in range(4)],
        [row for m, move in moves.items() for row in rig.readings(m, rig.step(jump, *move))],
        windows=[rig.window("m0"), rig.window("m1"), rig.window("m2", alternatives=outcomes)],
        cruxes=[
            rig.crux("old", jump),
            rig.crux("absent", None, None, status="missed", recorded=False),
            rig.crux("new", jump, market_id="m1"),
            rig.crux("browser", jump, board="open"),
            rig.crux("old", jump, market_id="m2", board="categorical"),
        ],
    )
    return made_up.replayed(tmp_path_factory.mktemp("apart") / "apart.db", tape)


@pytest.fixture(scope="session")
def embedding(tmp_path_factory):
    """A configuration whose embedding model knows two words."""
    folder = tmp_path_factory.mktemp("embedding")
    model = tiny_model(folder / "model", ["ferry", "premier"])
    return write_config(folder / "cruxd.toml", {"news": {"embedding_model": model}})
