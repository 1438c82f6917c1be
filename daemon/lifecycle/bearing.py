"""Which holes in the sources bear on a crux.

A hole does no harm while the sources that are whole would have told us as much. That is judged by
words alone, so that no verdict depends on whether an embedding model is installed.
"""

from collections.abc import Collection
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from cruxd.agents import terms
from cruxd.state import coverage, search, windows
from cruxd.state.coverage import Hole, Source
from cruxd.state.database import Database
from cruxd.state.gaps import Gap, news_period
from cruxd.state.records.benchmark import Crux, Window
from cruxd.state.records.periods import Period, length, without
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Article

_LOOK_BACK = 14 * DAY
_MUCH_BUSIER = 3  # times as many items
_FEWEST_TO_COVER = 3  # reports on the subject
_MAX_WORDS = 24

_Carriers = list[tuple[Instant, set[int]]]


def find_gaps(
    db: Database, window: Window, crux: Crux, now: Instant, open_for: int = 0
) -> list[Gap]:
    """The crux's gaps, in order. An open hole counts once it has lasted `open_for` seconds."""
    start, end = news_period(window, crux)
    holes = [h for h in coverage.holes(db, start, end) if h.until or now - h.since >= open_for]
    if not holes:
        return []
    evidence = _Evidence(db, window, crux, min(now, end + DAY))
    sources = coverage.sources(db)
    edges = {start, end, *(s.since for s in sources), *(t for h in holes for t in _period(h, end))}
    found: list[Gap] = []
    for since, until in pairwise(sorted(edge for edge in edges if start <= edge <= end)):
        active = [h for h in holes if h.since <= since < (h.until or end)]
        down = {hole.source_id for hole in active}
        whole = [s for s in sources if s.since <= since and down.isdisjoint((s.id, None))]
        felt = {hole.source_id for hole in active if not (whole and _is_old(hole, crux))}
        names = [s.name for s in sources if s.id in felt and evidence.misses(s, whole)]
        names += ["every source"] * (None in felt)
        if names and found and found[-1].until == since:
            last = found.pop()
            found.append(Gap(last.since, until, sorted({*last.sources, *names})))
        elif names:
            found.append(Gap(since, until, sorted(names)))
    return found


def _period(hole: Hole, end: Instant) -> Period:
    return hole.since, hole.until or end


def _is_old(hole: Hole, crux: Crux) -> bool:
    """Whether its source had ceased to be one of ours by the time that the window opened."""
    return hole.since <= crux.start - (0 if hole.cause == "removed" else _LOOK_BACK)


class _Evidence:
    """What each source carried on a crux's subject, from two weeks before its window."""

    def __init__(self, db: Database, window: Window, crux: Crux, until: Instant) -> None:
        self._db = db
        self._window = window
        self._question = terms.without_dates(crux.question)
        self._span = crux.start - _LOOK_BACK, until
        self._holes = coverage.holes(db, *self._span)
        self._rates: dict[int, float] = {}

    def misses(self, lost: Source, whole: Collection[Source]) -> bool:
        """Whether one source might have told us something that the whole ones did not."""
        lost_rate, whole_rate = self._rate(lost), sum(map(self._rate, whole))
        # News breaks in a general feed, whatever it has mentioned so far.
        if not whole or lost_rate > _MUCH_BUSIER * whole_rate:
            return True
        reports, mentions = self._on_subject
        brief = coverage.carriers(self._db, (a.id for a in self._brief))
        for carriers, enough in ((reports, _FEWEST_TO_COVER), (brief, None), (mentions, None)):
            if self._adds_much(lost, whole, carriers):
                return True
            if enough and len(_carried_by(whole, carriers)) >= enough:
                return False
        if _carried_by(whole, [*reports, *brief, *mentions]):
            return False
        return lost_rate * _MUCH_BUSIER > whole_rate

    def _adds_much(self, lost: Source, whole: Collection[Source], carriers: _Carriers) -> bool:
        """Whether it alone carried a real share of these: while it was read, and by the day."""
        whole_ids, others = {source.id for source in whole}, _carried_by(whole, carriers)
        own = _carried_by([lost], [each for each in carriers if whole_ids.isdisjoint(each[1])])
        read = self._read(lost, _carried_by([lost], carriers))
        alongside = sum(any(since <= at <= until for since, until in read) for at in others)
        longest = max(
            length(self._read(source, _carried_by([source], carriers))) for source in whole
        )
        expected = max(alongside, len(others) * length(read) / max(longest, DAY))
        return len(own) * _MUCH_BUSIER > expected

    def _read(self, source: Source, carried: list[Instant]) -> list[Period]:
        since, until = self._span
        holes = (_period(h, until) for h in self._holes if h.source_id in (source.id, None))
        first = min([source.since, *carried])
        return without([(min(max(since, first), until), until)], holes)

    def _rate(self, source: Source) -> float:
        """Its items a day."""
        if source.id not in self._rates:
            items = sum(source.hours[hour] for hour in source.usual_hours())
            seconds = sum(coverage.pauses(self._db, source))
            self._rates[source.id] = items * DAY / max(seconds, DAY // 2)
        return self._rates[source.id]

    @cached_property
    def _brief(self) -> list[Article]:
        return windows.brief(self._db, self._window.id)

    @cached_property
    def _on_subject(self) -> tuple[_Carriers, _Carriers]:
        """The reports on the crux's subject, and the articles that only hold its names.

        A report holds every name and one more of its words, or half of its words.
        """
        span = search.seen_between(self._db, *self._span)
        holding = {
            word: search.uses(self._db, terms.spellings(word), span).anywhere
            for word in terms.keywords(self._question)[:_MAX_WORDS]
        }
        if not holding:
            return [], []
        runs = [run for run in terms.names(self._question) if holding.keys() >= set(run)]
        ids, held = np.unique(np.concatenate([*holding.values()]), return_counts=True)
        reports = ids[held >= max(2, len(holding) / 2)]
        mentions = ids[:0]
        if runs:  # headlines shorten a name to its last word or to its rarest
            names = (
                np.union1d(holding[r[-1]], min(map(holding.__getitem__, r), key=len)) for r in runs
            )
            mentions = reduce(np.intersect1d, names)
            others = [ids[:0], *(holding[w] for w in holding if not any(w in r for r in runs))]
            reports = np.intersect1d(np.union1d(reports, mentions), np.concatenate(others))
        return (
            coverage.carriers(self._db, reports.tolist()),
            coverage.carriers(self._db, mentions.tolist()),
        )


def _carried_by(sources: Collection[Source], carriers: _Carriers) -> list[Instant]:
    ids = {source.id for source in sources}
    return [at for at, carried in carriers if ids & carried]
