import pytest

from cruxd.state import (
    articles,
    chain,
    cruxes,
    invariants,
    markets,
    meta,
    models,
    verdicts,
    windows,
)
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Answer, Citation, Verdict, Window
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.shell import cruxd, query
from tests.support.tapes import END, START

NOW = START + 400 * DAY
OLD = [tapes.article(f"Old {n}", START + n * HOUR, fingerprints=(f"old {n}",)) for n in range(5)]


@pytest.fixture
def path(tmp_path):
    """A window that briefed the first old article, and whose verdict cites the second."""
    with open_for_writing(tmp_path / "x.db", "replay") as db:
        recent = tapes.article("Recent", NOW - 149 * DAY)
        briefed, cited, *_ = articles.add(db, [*OLD, recent])
        markets.save(db, [tapes.market()], START)
        window = Window(market_id="m0", start=START, end=END, question="Bridge?")
        window = windows.add(db, window, [briefed], START)
        model_id = models.register(db, models.Identity("a", "recorded", "a"), (), None, START)
        crux_id = cruxes.add(db, window.id, model_id)
        cruxes.seal(db, crux_id, Answer(question="Toll?", deadline=END - 1), START)
        verdict = Verdict(resolution=None, citations=(Citation(cited.id, "Old"),))
        verdicts.add(db, crux_id, verdict, "closing", "judge", END)
        windows.change(db, window, "final", END)
        meta.put(db, "clock", NOW)
    return db.path


def prune(path, days=1):
    ran = cruxd("prune", "--db", path, "--keep-days", days, "--apply")
    assert ran.status == 0, ran.err
    return [row["title"] for row in query(path, "SELECT title FROM news ORDER BY seen_at")]


def test_it_only_counts_until_it_is_told_to_apply(path):
    before = path.read_bytes()
    assert "Would delete 3 articles" in cruxd("prune", "--db", path, "--keep-days", 1).out
    assert path.read_bytes() == before


def test_cited_briefed_and_reachable_articles_stay(path, monkeypatch):
    for module in ("cruxd.daemon.services.prune", "cruxd.cli.commands.prune"):
        monkeypatch.setattr(f"{module}.BATCH", 2)
    assert len(prune(path, days=401)) == 6
    assert prune(path) == ["Old 0", "Old 1", "Recent"]
    with open_for_writing(path) as db:
        assert chain.first_fault(db) is None and invariants.search_index_is_whole(db)


@pytest.mark.parametrize(("status", "reason"), [("settling", None), ("void", "resolver_outage")])
def test_nothing_goes_that_an_undecided_window_could_search_for(path, status, reason):
    with open_for_writing(path) as db:
        start = START + 150 * DAY
        window = Window(market_id="m0", start=start, end=start + DAY, question="Bridge?")
        windows.change(db, windows.add(db, window, [], start), status, NOW, void_reason=reason)
    assert len(prune(path)) == 6


def test_a_pruned_stretch_is_a_gap_in_the_news_that_only_a_search_refills(path):
    prune(path)
    with open_for_writing(path) as db:
        assert articles.silences(db, START, START + 3 * HOUR, DAY) == [(START, START + 3 * HOUR)]
        assert articles.add(db, OLD) == []  # a feed that still lists them
        assert [found.title for found in articles.keep_found(db, [OLD[4]])] == ["Old 4"]
