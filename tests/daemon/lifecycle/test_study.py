"""A study from its seal to its end, with stand-in models over real sockets."""

import pytest

from cruxd.daemon.config.load import load_config
from cruxd.daemon.lifecycle import study
from cruxd.daemon.reload import reload
from cruxd.results.study_progress import describe, progress
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import chain, spending, studies
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, format_day
from tests.support import tapes
from tests.support.budget_week import WEEKS, draw, reservation
from tests.support.judged_week import CLOSING, EVENT, judge
from tests.support.shell import write_config
from tests.support.tapes import END, FINAL, START


def terms(last=START, **changes):
    table = {"models": ["ada", "bo"], "score": "share", "last_day": format_day(last)}
    return table | {"dollars": 100} | changes


def seal(db, config, now=START):
    study.check(db, config, now)
    study.seal(db, config, now)


def spent(db):
    return sum(bill.dollars for bill in spending.bills(db))


async def test_the_total_does_not_roll_and_a_study_that_has_spent_it_ends(judged):
    dollars = 1.1 * reservation(judged, price=10, windows=WEEKS).dollars + 0.4
    tables = {"study": terms(START + 90 * DAY, dollars=dollars), "budget": {"days": 1}}
    async with judged.running(price=10, windows=WEEKS, **tables):
        seal(judged.db, judged.ctx.config)
        await draw(judged)
        await judged.go_to(START + 3 * DAY)
        await draw(judged)
        assert judged.statuses() == ["open"]
    tables["study"]["dollars"] = dollars / 2
    async with judged.running(price=10, windows=WEEKS, **tables):
        seal(judged.db, judged.ctx.config, judged.clock())
        await judged.go_to(CLOSING, FINAL)
        assert judged.statuses() == ["final"] and progress(judged.db).stage == "ended"


async def test_the_methods_give_the_settings_that_a_window_was_drawn_under(judged):
    async with judged.running(price=10, study=terms(), windows={"min_price": 0.2}):
        seal(judged.db, judged.ctx.config)
        await judged.open()
        sealed = studies.latest(judged.db)
        later = sealed.conditions | {"windows.min_price": 0.3}
        studies.add(judged.db, "amended", sealed.terms, later, {}, judged.clock())
        await judged.go_to(CLOSING, FINAL)
    found = (await judged.cruxd("analyse", "methods", "--json", "--db", judged.path)).json()
    rows = found["tables"]["draw_settings"]
    assert {"setting": "min_price", "value": "0.2", "windows": 1} in rows
    assert {"per_day", "days", "min_volume"} < {row["setting"] for row in rows}
    assert "does not record the draw's" not in " ".join(found["notes"])


async def test_not_even_a_closing_run_may_pass_the_total(judged):
    judged.host.add("judge", judge(lambda _: ModelResponse("I cannot say.")))
    async with judged.running(price=10, study=terms(dollars=0.2)):
        seal(judged.db, judged.ctx.config)
        await judged.open()
        await judged.go_to(*range(CLOSING, END + 15 * DAY, DAY))
        assert judged.calls("close") and 0.1 < spent(judged.db) <= 0.2
        assert judged.statuses() == ["resolver_outage"] and progress(judged.db).end


async def test_interim_runs_leave_enough_to_finish(judged):
    async with judged.running(price=10, study=terms(dollars=0.5)):
        seal(judged.db, judged.ctx.config)
        await judged.open()
        judged.report()
        await judged.go_to(EVENT, EVENT + HOUR, CLOSING, FINAL)
    assert not judged.calls("screen") and judged.statuses() == ["final"]


async def test_an_earlier_window_is_neither_counted_nor_starved(judged):
    async with judged.running(price=10):
        await judged.open()
    async with judged.running(price=10, study=terms(END + 30 * DAY, dollars=0)):
        seal(judged.db, judged.ctx.config)
        await judged.go_to(CLOSING, FINAL)
        assert progress(judged.db).tally == studies.Tally()
    assert judged.statuses() == ["final"]


async def test_each_amendment_says_what_changed_and_what_could_be_seen(judged):
    tables = {"price": 10, "study": terms(START + DAY)}

    def change(**changes):
        tables.update(changes)
        reload(judged.ctx, judged.config_file(**tables))

    async with judged.running(**tables):
        seal(judged.db, judged.ctx.config)
        change(windows={"seed": 7}, budget={"dollars": 50})  # neither is a term
        change(study=terms(START + DAY, score="bits"))
        await judged.open()
        change(windows={"per_day": 3})
        await judged.go_to(CLOSING, FINAL)
        change(windows={"per_day": 4})  # it has ended
        change(study=terms(FINAL + DAY, score="bits"))
        found = progress(judged.db)
        assert [(list(each.changes), each.seen) for each in found.amendments] == [
            (["study.score"], "nothing"),
            (["windows.per_day"], "provisional"),
            (["study.last_day", "windows.per_day"], "tests"),
        ]
        assert describe(found.amendments[0]).endswith('study.score from "share" to "bits".')
        assert found.stage == "opening" and found.tally.final == 1
        assert chain.first_fault(judged.db) is None
        judged.db.execute("UPDATE study_records SET seen = 'nothing'")
        assert "the study's terms, an amendment or its end" in chain.first_fault(judged.db)


@pytest.mark.parametrize(
    ("table", "cure"),
    [
        (None, "has not ended"),
        (terms(name="another"), "has not ended"),
        (terms(START - DAY), "cannot drop its windows"),
        (terms(models=["ada", "Judge"]), "which is no generator"),
    ],
)
async def test_a_study_cannot_be_dropped_or_cut_back(judged, table, cure):
    async with judged.running(price=10, study=terms()):
        seal(judged.db, judged.ctx.config)
        await judged.open()
        with pytest.raises(UserError, match=cure):
            seal(judged.db, tapes.config(**judged.tables(price=10, study=table)))


async def test_after_its_end_the_run_goes_on_without_it_or_with_another(judged):
    async with judged.running(price=10, study=terms()):
        seal(judged.db, judged.ctx.config)
        await judged.open()
        await judged.go_to(CLOSING, FINAL)
        assert study.obstacle(judged.ctx)
        reload(judged.ctx, judged.config_file(price=10))
        assert not study.obstacle(judged.ctx)
        reload(judged.ctx, judged.config_file(price=10, study=terms(FINAL, name="second")))
        assert progress(judged.db).tally.opened == 0 and not study.obstacle(judged.ctx)
        assert progress(judged.db, "study").tally.final == 1


@pytest.mark.parametrize("scripted", [False, True])
async def test_a_replay_keeps_to_the_last_day_across_sittings(db, scripted):
    markets = [tapes.market(number) for number in range(3)]
    windows = [tapes.window(f"m{n}", START + n * DAY, START + (n + 2) * DAY) for n in range(3)]
    cruxes = [
        tapes.crux(name, each.start + DAY, market_id=each.market_id, window_start=each.start)
        for each in windows
        for name in ("ada", "bo")
    ]
    prices = [r for each in markets for r in tapes.readings(each.id, first=START - DAY)]
    tape = tapes.tape(markets, prices, cruxes=cruxes, windows=windows)
    config = tapes.config(study=terms(START + DAY))
    if not scripted:
        models = [tapes.model(name, "http://127.0.0.1:1") for name in ("ada", "bo")]
        free = [model | {"input_price": 0, "output_price": 0} for model in models]
        rules = {"days": 2, "min_days": 1, "per_day": 1, "min_articles": 0, "answer_minutes": 1}
        tape = tapes.tape(markets, prices)
        config = tapes.config(study=terms(START + DAY), models=free, windows=rules)
    await tapes.play(db, tape, config, until=START + 3 * DAY)
    assert progress(db).stage == "finishing" and progress(db).due_at == START + 6 * DAY
    await tapes.play(db, tape, config)
    assert len(tapes.view(db, "window_scores")) == progress(db).tally.final == 2
    assert progress(db).end.at == START + 6 * DAY


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("last_day = 30/04/2031", "as in 2026-01-31"),
        ("last_day = 2031-04-31", "a date that exists"),
        ('last_day = "30 April 2031"', "must be a date, such as 2026-01-31"),
        ("last_day = 2021-04-30", "is past"),
        ('score = "Share"', 'one of "bits", "share"'),
        ("dollars = 2,000", "a plain number"),
        ("dollars = $2000", "a plain number"),
        ("dollars = inf", "must be an amount"),
        ('models = ["Ada", "bo"]', "did you mean 'ada'"),
        ('models = ["ada", "zed"]', "choose from ada, bo"),
        ('models = ["ada", "ada"]', "none twice"),
        ('comparisons = ["ada VS Bo"]', "did you mean 'bo'"),
        ('comparisons = ["ada - bo"]', 'write each as "a vs b"'),
        ('comparisons = ["ada vs bo", "bo vs. ada"]', "the same test twice"),
        ('comparisons = ["ada, bo vs bo"]', "names a model twice"),
        ("# dollars", r"this \[study\] has no dollars"),
    ],
)
def test_a_mistake_in_the_table_names_its_cure(tmp_path, line, cure):
    models = [tapes.model(name, "http://127.0.0.1:1") for name in ("ada", "bo")]
    path = write_config(tmp_path / "c.toml", {"models": models})
    right = 'models = ["ada", "bo"]', 'score = "bits"', "last_day = 2031-04-30", "dollars = 9"
    others = [each for each in right if each.split()[0] not in line.split()]
    path.write_text("\n".join([path.read_text(), "[study]", *others, line, ""]))
    with pytest.raises(UserError, match=cure):
        study.check_new(load_config(path), START)
