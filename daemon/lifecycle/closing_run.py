"""The last words on a verdict: the closing run and the timestamp verifier. Neither stores it."""

from collections.abc import Mapping

import structlog

from cruxd.agents.replies import UnusableReply
from cruxd.agents.resolver import resolve
from cruxd.agents.verifier import VerifierCase, needs_verifying, verify
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.news_search import Searches, outside_answers, with_text
from cruxd.state import articles, cruxes, verdicts
from cruxd.state.calls import Attribution
from cruxd.state.records.benchmark import Crux, Verdict, Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, Instant, format_time

log = structlog.get_logger()

# A judge that keeps giving useless answers is paid for each, so optional work is given up.
UNUSABLE_TRIES = 3
_NO_SERVICE = "[gdelt] or [asknews] can fill the gap"
_SEARCHES_FAILED = "every outside search failed, so the lack of evidence may be our own"


class Unsearched(OutsideError):
    """A verdict that rests on silence cannot stand until an outside search has answered."""


class NewsGap(Unsearched):
    """We were not listening for a day or more, so silence proves nothing."""

    def __init__(self, ctx: Context, gap: tuple[Instant, Instant]) -> None:
        cure = "no outside search of the gap has answered" if ctx.search_services else _NO_SERVICE
        super().__init__(
            f"no news is stored from {format_time(gap[0])} to {format_time(gap[1])}, "
            f"so silence proves nothing; {cure}"
        )


def stands_despite(ctx: Context, verdict: Verdict | None, gap: tuple[Instant, Instant]) -> bool:
    """A quoted event does, unless it may have first happened in a gap that we can search."""
    if verdict is None or verdict.rule not in ("yes_event", "no_irreversible"):
        return False
    return not ctx.search_services or (verdict.resolved_at or 0) <= gap[0]


def news_gap(ctx: Context, crux: Crux) -> tuple[Instant, Instant] | None:
    """From the first day without news to the last, if the crux lived through any."""
    found = articles.silences(ctx.db, crux.sealed_at, crux.deadline, DAY)
    return (found[0][0], found[-1][1]) if found else None


async def lacks_a_search(ctx: Context, crux: Crux, attribution: Attribution, error: str) -> bool:
    """Whether a run that ended as Unsearched, with `error`, would again. It asks no model."""
    gap = news_gap(ctx, crux)
    if not ctx.search_services:  # a verdict that waited for one since removed may stand now
        return gap is not None and error.endswith(_NO_SERVICE)
    if not gap and error != _SEARCHES_FAILED:
        return False
    return not await outside_answers(ctx, attribution, *(gap or (crux.sealed_at, crux.deadline)))


async def closing_verdict(
    ctx: Context, resolver: str, crux: Crux, attribution: Attribution
) -> Verdict:
    earlier = verdicts.in_force(ctx.db, crux.id)
    cited = articles.get(
        ctx.db, (c.article_id for c in earlier.verdict.citations) if earlier else ()
    )
    gap = news_gap(ctx, crux)
    searches = Searches(ctx, attribution, gap)
    with ctx.model(resolver, attribution) as model:
        verdict = await resolve(
            model,
            crux,
            searches,
            now=ctx.now(),
            closing=True,
            leads=await with_text(ctx, cited),
            max_searches=ctx.config.resolver.max_searches,
        )
    assert verdict is not None
    if gap and not searches.gap_filled and not stands_despite(ctx, verdict, gap):
        raise NewsGap(ctx, gap)
    if verdict.resolution is None and not searches.complete:
        raise Unsearched(_SEARCHES_FAILED)
    return verdict


async def verified(
    ctx: Context,
    verifier: str,
    window: Window,
    timed: Mapping[int, Verdict],
    attribution: Attribution,
) -> dict[int, Verdict]:
    """The verdicts, by crux, with their times aligned. Empty if there was nothing to align."""
    cases = [
        VerifierCase(
            cruxes.get(ctx.db, crux_id).anonymous(),
            verdict,
            articles.get(ctx.db, (citation.article_id for citation in verdict.citations)),
        )
        for crux_id, verdict in timed.items()
        if verdict.resolution
    ]
    if not needs_verifying(cases):
        return {}
    with ctx.model(verifier, attribution) as model:
        return await verify(model, window.question, cases)


def unverified(window: Window, error: UnusableReply) -> dict[int, Verdict]:
    """As in the paper, the resolver's times stand: they have passed the same checks."""
    log.warning("verifier_gave_up", market=window.market_id, window=window.id, error=str(error))
    return {}
