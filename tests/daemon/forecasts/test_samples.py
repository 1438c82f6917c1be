"""Each sample is forecast and shown, and its window still counts once."""

import itertools

import pytest

from cruxd.results.analysis.forecast_figures import Results
from cruxd.state import cruxes
from tests.support import tapes
from tests.support.judged_week import CLOSING, FUNDING, PETITION
from tests.support.site_client import client_of
from tests.support.tapes import FINAL


async def test_two_samples_are_two_cruxes_and_one_window(forecasted):
    questions = itertools.cycle([FUNDING, PETITION])
    forecasted.host.add("ada", lambda _: tapes.answer(next(questions)))
    tables = forecasted.tables()
    tables["models"][0]["samples"] = 2
    forecasted.tables = lambda **_: tables
    async with forecasted.running():
        await forecasted.open()
        forecasted.report()
        await forecasted.go_to(CLOSING, FINAL)
        forecasted.close("Yes")
        gains = forecasted.column("SELECT gain FROM crux_forecasts WHERE generator = 'ada'")
        (row,) = [row for row in Results(forecasted.db).gains if row["generator"] == "ada"]
        assert sorted(gains) == pytest.approx([0.25 - 0.49, 0.25 - 0.01])
        assert (row["n"], row["used"], row["gain"]) == (1, 1, pytest.approx(0))
        assert forecasted.column("SELECT positives FROM youden WHERE model = 'ada'") == [1]
        second = cruxes.matching(forecasted.db, model="ada")[1]

    mean = forecasted.board()["ada"]["voi_kl"]
    async with client_of(forecasted.path) as site:
        page = await (await site.get("/windows/1")).text()
        assert "Sample 2 of 2" in page and f"{mean:.4f}" in page
        assert "from 2 cruxes" in await (await site.get("/models/1")).text()

    named = ["override", "--db", forecasted.path, "--market", "m0", "--model", "ada"]
    named += ["--resolution", "unresolvable", "--author", "me", "--reason", "It is vague."]
    assert "--sample" in (await forecasted.cruxd(*named)).mistake()
    assert (await forecasted.cruxd(*named, "--sample", "2")).status == 0
    unresolved = "SELECT crux_id FROM crux_scores WHERE status = 'unresolvable'"
    assert forecasted.column(unresolved) == [second.id]
