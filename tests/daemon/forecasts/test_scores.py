import sqlite3
import subprocess
from contextlib import closing
from shutil import which

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from scipy.stats import pearsonr

from cruxd.daemon.lifecycle.resolution import rule
from cruxd.results.analysis import plots
from cruxd.results.analysis.catalogue import run
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.snapshot import Scope, open_snapshot
from cruxd.results.standings import rank
from cruxd.sandbox.model_host import ModelResponse
from cruxd.scoring.forecasts import predicted_voi
from cruxd.state import cruxes, ledger
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.web.site import add_site
from tests.support import tapes
from tests.support.forecast_week import GIVEN_CRUX, MODES, is_on_a_crux, says, steady
from tests.support.judged_week import CLOSING, EVENT
from tests.support.tapes import FINAL, START


async def week(forecasted, windows=1):
    """Ada's crux resolves Yes, and Bo's No at its deadline."""
    for number in range(windows):
        await forecasted.open(number)
    forecasted.report()
    await forecasted.go_to(CLOSING, FINAL, FINAL + DAY)


def correct(forecasted, model, resolution, at=None):
    crux = cruxes.matching(forecasted.db, model=model)[0]
    verdict = Verdict(resolution=resolution, resolved_at=at)
    rule(forecasted.db, crux, verdict, "override", "tester", forecasted.clock())
    rank(forecasted.db)


async def tables(forecasted, *options):
    return (
        await forecasted.cruxd("forecasts", "--db", forecasted.path, "--json", *options)
    ).json()["tables"]


async def test_the_branch_that_came_true_is_scored_and_follows_corrections(forecasted):
    async with forecasted.running():
        await week(forecasted)
        assert forecasted.on_cruxes("gain") == {"ada": None, "bo": None}
        forecasted.close("Yes")
        briers = dict.fromkeys(MODES, 0.25) | {"ada": 0.01, "bo": 0.49}
        assert forecasted.forecasts("brier") == pytest.approx(briers)
        assert forecasted.forecasts("market_brier")["brief"] == pytest.approx(0.36)
        assert forecasted.on_cruxes("gain") == pytest.approx({"ada": 0.24, "bo": -0.24})
        assert forecasted.on_cruxes("incoherence")["ada"] == pytest.approx(0.1)
        assert forecasted.on_cruxes("predicted_voi")["ada"] == predicted_voi(*GIVEN_CRUX.values())
        assert forecasted.on_cruxes("kl")["ada"] == forecasted.crux("ada")["kl"] > 0

        correct(forecasted, "ada", "No", EVENT)
        correct(forecasted, "bo", None)
        assert forecasted.on_cruxes("gain") == pytest.approx({"ada": -0.24, "bo": 0})
        assert forecasted.forecasts()["bo"] == "no_branch"


async def test_a_forecast_sealed_after_its_cruxs_event_does_not_count(forecasted):
    forecasted.respond = lambda p: (
        ModelResponse(failure="overloaded") if is_on_a_crux(p) else steady(p)
    )
    async with forecasted.running():
        await forecasted.open()
        forecasted.respond = steady
        await forecasted.go_to(START + HOUR, CLOSING, FINAL, FINAL + DAY)
        forecasted.close("Yes")
        correct(
            forecasted, "ada", "Yes", START + 30 * MINUTE
        )  # after the crux's seal, but not ours
        correct(forecasted, "bo", "Yes", START)  # the generator's own fault
    assert [forecasted.forecasts()[name] for name in ("ada", "bo")] == ["late", "late"]
    assert forecasted.on_cruxes("gain") == {"ada": None, "bo": 0}
    assert forecasted.on_cruxes("predicted_voi") == {"ada": None, "bo": None}


async def test_only_the_outcome_in_force_scores(forecasted):
    forecasted.respond = lambda p: steady(p) if is_on_a_crux(p) else says(probability=0.8)
    async with forecasted.running():
        await week(forecasted)
        seen = []
        for outcome in ("Yes", None, "split", "No"):
            forecasted.clock.time += HOUR
            forecasted.close(outcome)
            scored = (forecasted.forecasts(column)["brief"] for column in ("status", "brier"))
            seen.append((*scored, forecasted.on_cruxes("gain")["ada"]))
    assert seen == [
        ("scored", pytest.approx(0.04), pytest.approx(0.03)),
        ("waiting", None, None),
        ("split", None, None),
        ("scored", pytest.approx(0.64), pytest.approx(-0.17)),
    ]


async def test_a_void_window_is_scored_and_its_open_crux_gains_nothing(forecasted):
    async with forecasted.running():
        await forecasted.open()
        await forecasted.go_to(EVENT + DAY)
        correct(forecasted, "ada", "Yes", EVENT)
        forecasted.close("Yes")
        await forecasted.go_to(EVENT + 2 * DAY)
    assert forecasted.statuses() == ["market_closed"]
    assert forecasted.on_cruxes("gain") == pytest.approx({"ada": 0.24, "bo": 0})


async def test_modes_are_compared_on_the_windows_that_they_share(forecasted):
    def respond(prompt):
        if "Belmar" in prompt.said[0] and prompt.tools:
            return ModelResponse("No idea.")
        belief = 0.9 if 'Question: "Will Arden' in prompt.said[0] else 0.3
        return steady(prompt) if is_on_a_crux(prompt) else says(probability=belief)

    forecasted.respond = respond
    async with forecasted.running():
        await week(forecasted, windows=3)
        for number, outcome in enumerate(("Yes", "Yes", "No")):
            forecasted.close(outcome, number)
    found = await tables(forecasted)
    assert [(row["n"], row["brier"], row["auc"]) for row in found["forecast_modes"]] == [
        *[(2, pytest.approx(0.05), 1)] * 4,
        (2, pytest.approx(0.26), 0.5),
    ]
    assert found["forecast_mode_gains"][0]["over_market"] == pytest.approx(0.21)
    assert [row["failed"] for row in found["forecast_counts"]] == [0, 0, 0, 1, 0]
    ada = next(row for row in found["forecast_gains"] if row["generator"] == "ada")
    assert (ada["n"], ada["brier_without"], ada["brier"]) == pytest.approx((3, 0.59 / 3, 0.83 / 3))


async def test_forecasts_are_verified_cited_exported_reported_and_served(forecasted, tmp_path):
    async with forecasted.running():
        await week(forecasted)
        head = ledger.head(forecasted.db).hash
        (first,) = forecasted.column(
            "SELECT hash FROM ledger WHERE kind = 'forecast' ORDER BY position"
        )[:1]
        before = await tables(forecasted)
        forecasted.clock.time += HOUR
        forecasted.close("Yes")
        correct(forecasted, "ada", None)
    db = ("--db", forecasted.path)
    assert await tables(forecasted, "--as-of", head) == before != await tables(forecasted)
    assert len((await tables(forecasted, "--as-of", first))["forecast_counts"]) == 1
    assert await tables(forecasted, "--from", "2031-04-01") == {}
    assert "rolled back" not in (await forecasted.cruxd("forecasts", *db, "--as-of", head)).out

    assert (await forecasted.cruxd("export", *db, "--out", tmp_path / "out")).status == 0
    header, *lines = (tmp_path / "out" / "forecast_scores.csv").read_text().splitlines()
    assert header.endswith(",mode,caveats")
    assert [line.split(",")[-2:] for line in lines] == [["demo", "feeds only"]] * 6
    if which("sqlite3"):
        shell = ["sqlite3", forecasted.path, "SELECT count(gain) FROM crux_forecasts"]
        assert subprocess.check_output(shell, text=True) == "2\n"  # noqa: ASYNC221

    app = web.Application()
    add_site(app, forecasted.path)
    async with TestClient(TestServer(app)) as client:
        page = await (await client.get("/forecasts")).text()
    assert all(words in page for words in ("SIMULATED", "25.00", "Calibration: the brief"))

    assert (await forecasted.cruxd("verify", *db)).status == 0
    with closing(sqlite3.connect(forecasted.path)) as connection:
        connection.executescript(
            "DROP TRIGGER forecasts_stay_sealed; UPDATE forecasts SET if_no = 1 WHERE crux_id = 2"
        )
    ran = await forecasted.cruxd("verify", *db)
    assert ran.status == 1
    assert "the forecast" in ran.out + ran.err


async def test_the_papers_two_correlations(forecasted):
    """Three generators, whose cruxes move the market less and less, forecast too."""
    skills = {
        "sharp": (EVENT, 0.9),
        "fair": (EVENT + 8 * HOUR, 0.6),
        "dull": (EVENT + 2 * DAY, 0.4),
    }

    def responder(name, skill):
        def respond(prompt):
            if prompt.said[0].startswith("Main question"):
                return tapes.answer(f"Does the {name} senate vote on the toll?")
            belief = next(
                (s for n, (_, s) in skills.items() if f"{n} senate" in prompt.said[0]), skill
            )
            belief = belief if "Will Arden" in prompt.said[0] else 1 - belief
            return says(probability=belief, p_crux=0.5, p_if_yes=belief, p_if_no=0.5)

        return respond

    for name, (_, skill) in skills.items():
        forecasted.host.add(name, responder(name, skill))
    models = [tapes.model(name, forecasted.url, "generator", "forecaster") for name in skills]
    models.append(tapes.model("judge", forecasted.url, "resolver"))
    forecasted.tables = lambda: {"forecasts": {"modes": ["brief"]}, "models": models}
    async with forecasted.running():
        await forecasted.open(0)
        await forecasted.open(1)
        await forecasted.go_to(EVENT + 3 * DAY)
        for crux in cruxes.matching(forecasted.db):
            verdict = Verdict(resolution="Yes", resolved_at=skills[crux.model][0])
            rule(forecasted.db, crux, verdict, "override", "tester", forecasted.clock())
        await forecasted.go_to(CLOSING, FINAL)
        forecasted.close("Yes", 0)
        forecasted.close("No", 1)
    voi = [forecasted.board()[name]["voi_kl"] for name in skills]
    on_brier = pearsonr(voi, [-((1 - skill) ** 2) for _, skill in skills.values()]).statistic
    on_auc = pearsonr(voi, [1, 1, 0]).statistic
    found = (await tables(forecasted))["forecast_correlations"]
    assert {(row["figure"], row["measure"]): row["r"] for row in found} == pytest.approx(
        {("2b", "brier"): on_brier, ("2b", "auc"): on_auc}
        | {("3", "brier"): on_brier, ("3", "auc"): on_auc}
    )
    with open_snapshot(forecasted.path, Scope()) as db:
        figures = run("forecasts", Dataset(db)).figures
    assert [b"sharp" in plots.render(figure, "")[0] for figure in figures] == [True, True]
