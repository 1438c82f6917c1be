"""A model with several samples scores their mean, and its window counts once."""

import numpy as np
import pytest

from cruxd.results import board
from cruxd.results.analysis import methods, metrics, samples, sweep
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.export_tape import write_tape
from cruxd.results.likeness import likeness
from cruxd.scoring.samples import Variance
from cruxd.state import invariants, site_queries
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR
from cruxd.streams.tapes.reader import read_tape
from tests.support.tapes import START, crux, market, play, readings, step, tape, view, window

MOVE = START + 3 * DAY
HIT, QUIET = {"resolved_at": MOVE}, {"resolved_at": START + 5 * DAY + HOUR}
MISSED = {"resolved_at": None, "resolution": None, "recorded": False, "status": "missed"}
INVALID = MISSED | {"status": "invalid"}
ANSWERS = {
    "m0": {"many": [HIT, QUIET, INVALID, QUIET], "one": [HIT]},
    "m1": {"many": [MISSED, HIT, HIT], "one": [HIT]},
    "m2": {"many": [MISSED, MISSED], "one": [HIT]},
}


@pytest.fixture
async def played(db):
    cruxes = [
        crux(name, market_id=market_id, sample=number, **fields)
        for market_id, by_model in ANSWERS.items()
        for name, own in by_model.items()
        for number, fields in enumerate(own, 1)
    ]
    prices = [reading for each in ANSWERS for reading in readings(each, step(MOVE))]
    markets, windows = [market(n) for n in range(3)], [window(each) for each in ANSWERS]
    await play(db, tape(markets, prices, windows=windows, cruxes=cruxes))
    return db


async def test_every_figure_takes_the_mean_and_leaves_a_missed_sample_out(played):
    rows = view(played, "scoreboard", "model")
    many, mean = rows["many"], pytest.approx(rows["one"]["voi_kl"] * (1 / 4 + 1) / 2)
    assert rows["one"]["voi_kl"] > 0.05
    assert [many[key] for key in ("n", "cruxes", "resolved", "missed")] == [2, 6, 5, 3]
    live = view(played, "scoreboard_live", "model")["many"]
    assert (many["voi_kl"], live["voi_so_far"], live["n"]) == (mean, mean, 2)
    assert live["settled_share"] == many["settled_share"] == 5 / 6
    (day,) = [r for r in site_queries.daily_totals(played, "closed") if r["model"] == "many"]
    assert (day["n"], day["kl"] / 2) == (2, mean)
    (pair,) = board.analyse(played).pairs
    assert (pair.n, rows["one"]["voi_kl"] - pair.gap) == (2, mean)
    dataset = Dataset(played)
    by_metric = metrics.section(dataset).tables[0].rows
    (kl,) = [r for r in by_metric if (r["model"], r["metric"]) == ("many", "kl")]
    (swept,) = [r for r in sweep.section(dataset).tables[1].rows if r["model"] == "many"]
    assert (kl["n"], kl["mean"], swept["hours_24"]) == (2, mean, mean)
    assert not list(invariants.broken_rules(played))

    (name, alike), *others = likeness(played).items()
    assert (name, others, alike.windows, alike.samples) == ("many", [], 2, 3)
    assert alike.same_hour == pytest.approx((1 / 6 + 1) / 2)
    assert samples.section(dataset).tables[0].rows[0]["model"] == "many"
    assert "(2 to 4 from many, 1 from one)" in methods.section(dataset).text[0]


async def test_a_tape_keeps_the_samples(played, tmp_path):
    write_tape(played, tmp_path, article_text=True)
    with open_for_writing(tmp_path / "again.db", "replay") as again:
        await play(again, read_tape(tmp_path))
        assert view(again, "scoreboard") == view(played, "scoreboard")


@pytest.mark.parametrize("coincide", [0, 0.5, 0.8, 1])
def test_the_correlation_is_the_share_of_windows_whose_samples_coincide(coincide):
    random = np.random.default_rng(0)
    scores = random.exponential(size=(3000, 3))
    scores = np.where(random.random((3000, 1)) < coincide, scores[:, :1], scores)
    variance = Variance.of(scores.tolist())
    assert variance.correlation == pytest.approx(coincide, abs=0.06)
    gain = scores.var() / scores.mean(axis=1).var()
    assert variance.worth(3) == pytest.approx(gain, rel=0.06)
