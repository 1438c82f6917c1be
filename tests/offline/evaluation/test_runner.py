import json
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from cruxd.daemon.runtime import retries
from cruxd.offline.evaluation.runner import Evaluation
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support.news_archive import tiny_model
from tests.support.resolver_cases import (
    APPROVAL,
    APPROVED_AT,
    DEADLINE_NO,
    EARLY_NO,
    FILLER,
    NEWS,
    UNRESOLVABLE,
    UNROUTABLE,
    YES,
    case,
)
from tests.support.tapes import START, article, config, model


@pytest.fixture(autouse=True)
def own_cache_and_no_waiting(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(retries, "_WAITS", (0, 0))


async def by_oracle(*cases, news=NEWS):
    return await Evaluation(cases, config(), oracle=True).run(news)


def with_news(*more):
    return sorted([*NEWS, *more], key=lambda each: each.seen_at)


@asynccontextmanager
async def hosted(judge=stand_ins.judge, **tables):
    """A configuration whose resolver is `judge`, and its host."""
    host = ModelHost()
    host.add("judge", judge)
    async with serve(host) as url:
        prices = {"input_price": 1.0, "output_price": 2.0, "max_tokens": 500}
        yield config(models=[model("judge", url, "resolver") | prices], **tables), host


async def test_the_oracle_knows_only_what_it_is_shown():
    report = await by_oracle(YES, EARLY_NO, DEADLINE_NO, UNROUTABLE, UNRESOLVABLE)
    assert [(each.label, each.caught) for each in report.results] == [
        ("Yes", True),
        ("No", True),
        ("No", False),
        ("unresolvable", False),  # its evidence is on the tape, but nothing led to it
        ("unresolvable", False),
    ]
    assert [each.failure for each in report.results] == [None] * 3 + ["no_coverage"] * 2
    assert [each.basis for each in report.results] == [None, None, "report", None, None]
    assert (report.cases, report.correct, report.decidable, report.caught) == (5, 4, 3, 2)
    assert report.results[0].resolved_at == format_time(APPROVED_AT)
    assert (report.median_delay_s, report.timed, report.timed_within_hour) == (0, 2, 2)


async def test_an_outside_file_is_searched_but_never_ahead_of_its_time():
    # The file backdates its rows, and their addresses differ only in the fragment.
    rows = [
        replace(each, url=f"https://trade.example/list#{n}", published_at=START + HOUR)
        for n, each in enumerate(
            [article("Dunlin board to weigh wind farm", START + HOUR), *FILLER[10:12]]
        )
    ]
    granted = replace(
        article("Dunlin board approves wind farm", START + 2 * DAY + 5),
        url="https://trade.example/list#9",
    )
    early = replace(granted, published_at=START + DAY + 13 * HOUR)
    beyond = case("beyond", "Dunlin board", "wind farm", "Yes", granted)
    trial = Evaluation([beyond], config(), oracle=True)
    [result] = (await trial.run(NEWS, outside=[*rows, early])).results
    assert (result.label, result.caught, result.delay_s) == ("Yes", True, 12 * HOUR - 5)
    assert result.calls["search"] == 5
    assert not (await by_oracle(beyond)).correct


async def test_every_headline_and_call_is_counted():
    report = await by_oracle(YES, DEADLINE_NO)
    yes, no = report.results
    # A run shows its lead, then the one search result, and takes a call for each.
    assert yes.articles == {"screen": 1, "resolve": 2, "close": 2, "verify": 1}
    assert yes.calls == {"screen": 1, "resolve": 2, "close": 2, "verify": 1}
    # This search finds the preview, and not the other body's approval.
    assert (no.articles, no.calls) == ({"screen": 1, "close": 1}, {"screen": 1, "close": 2})
    assert (report.articles_per_crux, report.calls_per_crux) == (4, 4.5)
    assert (report.max_articles, report.max_calls) == (6, 6)


async def test_delay_runs_from_the_first_deciding_headline_even_if_it_was_missed():
    hint = article("Green light for dockers", APPROVED_AT - 3 * HOUR)
    late = case("late", "Arden council", "harbour toll", "Yes", hint, APPROVAL)
    report = await by_oracle(late, news=with_news(hint))
    assert (report.median_delay_s, report.median_time_error_s) == (3 * HOUR, 3 * HOUR)
    assert report.timed_within_hour == 0


async def test_a_verdict_of_the_closing_run_is_right_but_not_caught():
    overnight = article("Corvo court approves dam permit", START + 6 * DAY + HOUR)
    last_minute = case("last-minute", "Corvo court", "dam permit", "Yes", overnight)
    report = await by_oracle(last_minute, news=with_news(overnight))
    assert (report.correct, report.caught, report.median_delay_s) == (1, 0, None)


async def test_a_day_without_news_leaves_a_case_undecided():
    silent = [each for each in NEWS if not START + 2 * DAY < each.seen_at < START + 4 * DAY]
    report = await by_oracle(DEADLINE_NO, YES, news=sorted({*silent, APPROVAL}, key=NEWS.index))
    assert [each.label for each in report.results] == ["undecided", "Yes"]
    assert (report.correct, report.undecided) == (1, 1)
    assert "news is missing from" in report.results[0].reason


async def test_embeddings_are_used_and_named(tmp_path):
    folder = tiny_model(tmp_path / "model", ["dunlin islanders", "weather"])
    settings = config(news={"embedding_model": folder})
    report = await Evaluation([UNROUTABLE], settings, oracle=True).run(NEWS)
    assert (report.caught, report.embedding_model) == (1, folder)
    absent = config(news={"embedding_model": str(tmp_path / "absent")})
    report = await Evaluation([UNROUTABLE], absent, oracle=True).run(NEWS)
    assert (report.caught, report.embedding_model) == (0, None)


async def test_a_real_resolver_is_called_counted_and_priced():
    async with hosted() as (settings, host):
        report = await Evaluation([YES, EARLY_NO, DEADLINE_NO], settings, oracle=False).run(NEWS)
    assert (report.resolver, report.correct, report.caught) == ("judge", 3, 2)
    assert report.calls_per_crux * 3 == host.requests
    assert report.dollars == pytest.approx(sum(each.dollars for each in report.results))
    assert report.dollars > 0


async def test_a_verdict_before_its_evidence_is_premature_and_not_caught():
    confirmation = article("Toll is now law", APPROVED_AT + DAY)
    stricter = replace(YES, evidence_urls=(confirmation.url,), first_seen_at=confirmation.seen_at)
    async with hosted() as (settings, _):
        report = await Evaluation([stricter], settings, oracle=False).run(with_news(confirmation))
    assert (report.caught, report.premature, report.results[0].time_error_s) == (0, 1, -DAY)


async def test_no_model_sees_a_headline_before_its_time():
    prompts = []

    def spy(prompt):
        prompts.append(prompt)
        return stand_ins.judge(prompt)

    follow_up = article("Arden council defends harbour toll", APPROVED_AT + 1)
    async with hosted(spy) as (settings, _):
        await Evaluation([YES], settings, oracle=False).run(with_news(follow_up))
    interim, closing = (json.dumps(each.body) for each in prompts if each.tool_results)
    assert follow_up.title not in interim
    assert follow_up.title in closing


async def test_a_providers_hiccup_costs_a_call_and_no_delay():
    failures = [ModelResponse(failure="overloaded")]
    async with hosted(lambda p: failures.pop() if failures else stand_ins.judge(p)) as (
        settings,
        _,
    ):
        [outcome] = (await Evaluation([YES], settings, oracle=False).run(NEWS)).results
    assert (outcome.delay_s, outcome.calls["screen"], outcome.articles["screen"]) == (0, 2, 1)


@pytest.mark.parametrize(("failure", "requests"), [("overloaded", 3), ("no_model", 1)])
async def test_a_model_that_stays_down_ends_the_run(failure, requests):
    async with hosted(lambda _: ModelResponse(failure=failure)) as (settings, host):
        with pytest.raises(OutsideError, match="the model judge failed"):
            await Evaluation([YES], settings, oracle=False).run(NEWS)
    assert host.requests == requests


async def test_cases_that_the_budget_cannot_cover_are_refused_before_any_call():
    async with hosted(budget={"calls": 100}) as (settings, _):
        with pytest.raises(UserError, match="100 calls covers 1 of the 2"):
            Evaluation([YES, DEADLINE_NO], settings, oracle=False)


async def test_the_budget_caps_the_whole_run_and_finished_cases_are_reported():
    def wasteful(prompt):
        if "Corvo" in prompt.said[0] and "Run: closing" in prompt.said[0]:
            return ModelResponse(tool_calls=[("search_news", {"query": "dam"})])  # for ever
        return stand_ins.judge(prompt)

    quick = case("quick", "Arden council", "harbour toll", "Yes", APPROVAL, days=3)
    # The daemon would start a one-day budget afresh each virtual day.
    async with hosted(wasteful, budget={"calls": 110, "days": 1}) as (settings, host):
        report = await Evaluation([quick, DEADLINE_NO], settings, oracle=False).run(NEWS)
    assert ([each.id for each in report.results], report.unfinished) == (["quick"], 1)
    assert "budget" in report.stopped
    assert host.requests == 110


async def test_a_call_that_could_cost_more_than_the_budget_is_not_made():
    async with hosted(budget={"dollars": 1}) as (settings, host):
        wordy = replace(settings, models=(replace(settings.models[0], max_tokens=1_000_000),))
        with pytest.raises(UserError, match=r"budget of \$1.00 cannot cover"):
            await Evaluation([YES], wordy, oracle=False).run(NEWS)
    assert host.requests == 0


def test_generators_need_no_key_but_a_resolver_is_needed(monkeypatch):
    monkeypatch.delenv("WRITER_KEY", raising=False)
    url = "http://127.0.0.1:9"  # never called
    writer = model("writer", url) | {"provider": "openai", "api_key_env": "WRITER_KEY"}
    Evaluation([YES], config(models=[writer, model("judge", url, "resolver")]), oracle=False)
    with pytest.raises(UserError, match="--oracle"):
        Evaluation([YES], config(models=[writer]), oracle=False)
