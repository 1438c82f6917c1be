import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.results.standings import rank, standings
from cruxd.scoring.t_test import paired_p_value, t_interval
from cruxd.state.records.times import DAY
from cruxd.state.scores import Result
from tests.support import tapes
from tests.support.tapes import END, FINAL, START, crux, view

bits = st.integers(0, 10**7).map(lambda millionths: millionths / 1e6)


@given(st.lists(st.tuples(bits, bits), min_size=1, max_size=30))
def test_the_sums_give_what_the_scores_themselves_do(pairs):
    results = (
        Result(n, "a", "resolved", kl, False, False, r, r) for n, (kl, r) in enumerate(pairs)
    )
    (row,) = standings(results)
    kl, random_kl = zip(*pairs, strict=True)
    assert row.voi_kl == pytest.approx(sum(kl) / len(kl))
    assert (row.ci_low, row.ci_high) == pytest.approx(t_interval(kl) or (None, None), abs=1e-9)
    assert row.p_value == pytest.approx(paired_p_value(kl, random_kl), abs=1e-6)


async def test_adding_windows_day_by_day_gives_exactly_what_starting_afresh_does(db):
    prices, windows, cruxes = [], [], []
    for n in range(5):
        market, start, jump = f"m{n}", START + n * DAY, START + 5 * DAY
        prices += tapes.readings(market, tapes.step(jump, 0.4, 0.45 + n / 13), last=FINAL + 5 * DAY)
        windows.append(tapes.window(market, start, END + n * DAY))
        here = {"market_id": market, "window_start": start}
        cruxes.append(crux("steady", jump, **here))
        if n % 2:
            cruxes.append(crux("fitful", None, None, status="missed", recorded=False, **here))
        elif n:
            cruxes.append(crux("fitful", jump + 7000, **here))
    markets = [tapes.market(n) for n in range(5)]
    await tapes.play(db, tapes.tape(markets, prices, windows=windows, cruxes=cruxes))
    day_by_day = view(db, "boards")
    assert {row["model"]: (row["n"], row["missed"]) for row in day_by_day} == {
        "steady": (5, 0),
        "fitful": (2, 2),
    }
    rank(db)
    assert view(db, "boards") == day_by_day
