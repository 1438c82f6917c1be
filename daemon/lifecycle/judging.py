"""The last words on a verdict: the closing run and the timestamp verifier. Neither stores it."""

from collections.abc import Mapping

import structlog

from cruxd.agents.replies import UnusableReply
from cruxd.agents.resolver import resolve
from cruxd.agents.verifier import Case, needs_verifying, verify
from cruxd.daemon.context import Context
from cruxd.daemon.research import Searches, with_text
from cruxd.state import articles, cruxes, verdicts
from cruxd.state.calls import Errand
from cruxd.state.records.benchmark import Crux, Verdict, Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, Instant, format_time

log = structlog.get_logger()

# A judge that keeps giving useless answers is paid for each, so optional work is given up.
UNUSABLE_TRIES = 3


class NewsGap(OutsideError):
    """We were not listening for a day or more, so silence proves nothing."""

    def __init__(self, gap: tuple[Instant, Instant]) -> None:
        super().__init__(
            f"no news is stored from {format_time(gap[0])} to {format_time(gap[1])}, "
            "so silence proves nothing; [gdelt] or [asknews] can fill the gap"
        )


def rests_on_event(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.rule in ("yes_event", "no_irreversible")


def news_gap(ctx: Context, crux: Crux) -> tuple[Instant, Instant] | None:
    """From the first day without news to the last, if the crux lived through any."""
    found = articles.silences(ctx.db, crux.sealed_at, crux.deadline, DAY)
    return (found[0][0], found[-1][1]) if found else None


async def closing_verdict(ctx: Context, resolver: str, crux: Crux, errand: Errand) -> Verdict:
    earlier = verdicts.in_force(ctx.db, crux.id)
    cited = articles.get(
        ctx.db, (c.article_id for c in earlier.verdict.citations) if earlier else ()
    )
    gap = news_gap(ctx, crux)
    searches = Searches(ctx, errand, gap)
    with ctx.model(resolver, errand) as model:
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
    if rests_on_event(verdict):
        return verdict
    if gap and not searches.gap_filled:
        raise NewsGap(gap)
    if verdict.resolution is None and not searches.complete:
        raise OutsideError("every outside search failed, so the lack of evidence may be our own")
    return verdict


async def verified(
    ctx: Context, verifier: str, window: Window, timed: Mapping[int, Verdict], errand: Errand
) -> dict[int, Verdict]:
    """The verdicts, by crux, with their times aligned. Empty if there was nothing to align."""
    cases = [
        Case(
            cruxes.get(ctx.db, crux_id).anonymous(),
            verdict,
            articles.get(ctx.db, (citation.article_id for citation in verdict.citations)),
        )
        for crux_id, verdict in timed.items()
        if verdict.resolution
    ]
    if not needs_verifying(cases):
        return {}
    with ctx.model(verifier, errand) as model:
        return await verify(model, window.question, cases)


def unverified(window: Window, error: UnusableReply) -> dict[int, Verdict]:
    """As in the paper, the resolver's times stand: they have passed the same checks."""
    log.warning("verifier_gave_up", market=window.market_id, window=window.id, error=str(error))
    return {}
