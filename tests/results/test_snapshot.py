import pytest
from msgspec.structs import replace

from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.lifecycle.settlement import finalise
from cruxd.results.snapshot import Scope, open_snapshot, scope_note
from cruxd.results.standings import rank
from cruxd.state import chain, cruxes, ledger, markets, windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support import tapes
from tests.support.stamped_demo import demo, figures  # noqa: F401
from tests.support.tapes import FINAL, START, view

# ruff: noqa: F811

JUMP = START + 3 * DAY


@pytest.fixture
async def db(tmp_path):
    """Two windows a day apart; the later is void for want of a resolver."""
    later = {"market_id": "m1", "window_start": START + DAY}
    tape = tapes.tape(
        [tapes.market(0), tapes.market(1)],
        [
            *tapes.readings("m0", tapes.step(JUMP)),
            *tapes.readings("m1", tapes.step(JUMP, 0.4, 0.8)),
        ],
        windows=[tapes.window(), tapes.window("m1", START + DAY, void_reason="resolver_outage")],
        cruxes=[
            tapes.crux("a", JUMP),
            tapes.crux("a", JUMP, **later),
            tapes.crux("b", JUMP, **later),
        ],
        news=[tapes.article("Long before", START - DAY), tapes.article("Meanwhile", JUMP)],
    )
    with open_for_writing(tmp_path / "run.db", "replay") as database:
        await tapes.play(database, tape)
        yield database


def lift_void(db):
    finalise(db, windows.get(db, 2), FINAL)
    rank(db)


def test_every_head_of_a_demo_gives_what_was_seen_at_the_time(demo):
    assert len(demo.published) > 10
    before = demo.db.read_bytes()
    for head, seen in demo.published.items():
        with open_snapshot(demo.db, Scope(as_of=head)) as past:
            assert figures(past) == seen
            assert view(past, "provenance")[0]["ledger_head"] == head
    assert demo.db.read_bytes() == before


def test_a_figure_outlasts_corrections_lifted_voids_and_outcomes(db):
    """All in the head's own second, so that only the chain can tell before from after."""
    published = {}

    def publish():
        assert figures(db) not in published.values()
        published[ledger.head(db).hash] = figures(db)

    publish()
    markets.save(db, [replace(tapes.market(0), closed_at=FINAL, outcome="Yes")], FINAL)
    publish()
    rule(
        db,
        cruxes.get(db, 1),
        Verdict(resolution="No", resolved_at=JUMP + HOUR),
        "override",
        "me",
        FINAL,
    )
    rank(db)
    publish()
    lift_void(db)
    publish()
    markets.save(db, [replace(tapes.market(0), closed_at=FINAL, outcome="No")], FINAL)
    publish()
    assert chain.first_fault(db) is None
    for head, seen in published.items():
        with open_snapshot(db.path, Scope(as_of=head[:12])) as past:
            assert figures(past) == seen


def test_a_head_knows_no_later_seal_price_or_article(db):
    opening = view(db, "ledger_entries")[0]["hash"]
    with open_snapshot(db.path, Scope(as_of=opening)) as past:
        assert [row["status"] for row in view(past, "window_scores")] == ["open"]
        assert view(past, "crux_scores") == view(past, "quotes") == []
        assert max(row["hour"] for row in view(past, "prices")) == format_time(START)
        assert list(view(past, "news", "title")) == ["Long before"]


def test_a_period_is_ranked_on_its_own_windows(db):
    lift_void(db)
    whole = view(db, "scoreboard", "model")
    with open_snapshot(db.path, Scope(until=START + DAY)) as first:
        (alone,) = view(first, "scoreboard")
        assert {row["market_id"] for row in view(first, "prices")} == {"m0"}
        assert len(view(first, "verdict_history")) == 1
    with open_snapshot(db.path, scope := Scope(since=START + DAY)) as second:
        rest = view(second, "scoreboard", "model")
        assert list(view(second, "news", "title")) == ["Meanwhile"]
        options = scope_note(second, scope).options
    assert options == f"--from 2031-03-02T00:00:00Z --as-of {ledger.head(db).hash}"
    assert rest["b"] == whole["b"]
    assert (alone["voi_kl"] + rest["a"]["voi_kl"]) / 2 == pytest.approx(whole["a"]["voi_kl"])
    assert alone["voi_kl"] < rest["a"]["voi_kl"]


def test_tables_added_later_come_along(db, monkeypatch):
    db.connection.executescript(
        """CREATE TABLE guesses (id INTEGER PRIMARY KEY, about INTEGER REFERENCES cruxes, p REAL);
        CREATE TABLE guess_scores (guess INTEGER REFERENCES guesses, brier REAL);
        CREATE TABLE remarks (window_id INTEGER, remark TEXT);
        CREATE VIEW guessed AS SELECT guess FROM guess_scores;
        CREATE VIEW remarked AS SELECT remark FROM remarks;
        INSERT INTO remarks VALUES (1, 'first'), (2, 'second');"""
    )
    kind = ledger.Kind("guesses", "the guess", ("SELECT about, p FROM guesses WHERE id = ?1",))
    monkeypatch.setitem(ledger.KINDS, "guess", kind)
    heads = []
    for crux_id in (1, 2):
        guess = db.insert("guesses", about=crux_id, p=0.5)
        db.insert("guess_scores", guess=guess, brier=0.25)
        ledger.append(db, "guess", guess, FINAL)
        heads.append(ledger.head(db).hash)
    with open_snapshot(db.path, Scope(since=START + DAY)) as second:
        assert (view(second, "guessed"), view(second, "remarked")) == (
            [{"guess": 2}],
            [{"remark": "second"}],
        )
    with open_snapshot(db.path, scope := Scope(as_of=heads[0])) as past:
        assert view(past, "guessed") == [{"guess": 1}]
        assert scope_note(past, scope).notes[-1].endswith(": remarks.")
    assert chain.first_fault(db) is None
    db.execute("UPDATE guesses SET p = 1 WHERE id = 2")
    assert "the guess is not as it was" in chain.first_fault(db)


def test_an_unknown_head_is_refused(db):
    with pytest.raises(UserError, match="has no head 00000000"):
        open_snapshot(db.path, Scope(as_of="00000000")).__enter__()
