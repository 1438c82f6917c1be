import asyncio

import pytest

from cruxd.offline import power
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY
from tests.support import tapes
from tests.support.tapes import START

HIT, MISS = START + 3 * DAY, START + 6 * DAY


@pytest.mark.parametrize(("second", "left"), [([HIT, MISS, HIT, MISS], 1), ([MISS, HIT] * 2, 0.5)])
def test_more_samples_narrow_the_spread_only_if_they_differ(tmp_path, monkeypatch, second, left):
    monkeypatch.setattr(power, "MIN_WINDOWS", 4)
    markets = [tapes.market(number) for number in range(4)]
    prices = [r for each in markets for r in tapes.readings(each.id, tapes.step(HIT))]
    times = {("ada", 1): [HIT, MISS] * 2, ("ada", 2): second, ("bo", 1): [HIT, HIT, MISS, MISS]}
    cruxes = [
        tapes.crux(model, at, market_id=market.id, sample=sample)
        for (model, sample), own in times.items()
        for market, at in zip(markets, own, strict=True)
    ]
    windows = [tapes.window(each.id) for each in markets]
    with open_for_writing(tmp_path / "samples.db", "replay") as db:
        asyncio.run(tapes.play(db, tapes.tape(markets, prices, windows=windows, cruxes=cruxes)))
        found = power.measure(db, ["ada", "bo"])
    assert found.likeness_is_measured and found.share.samples == pytest.approx(4 / 3)
    doubled = found.with_samples([4, 2])
    assert (doubled.share.deviation / found.share.deviation) ** 2 == pytest.approx(left)
