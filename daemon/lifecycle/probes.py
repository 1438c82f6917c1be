"""Small requests that show whether a model or a search service answers, when no work would."""

import asyncio
from contextlib import suppress
from functools import partial

from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.news_search import search_service
from cruxd.daemon.services.health import PROBE
from cruxd.state import schedule
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, MINUTE

_GREETING = Template("probe", "Reply with the one word: ready")
_KEY_CHECK_SECONDS = 30  # a refusal comes at once, so a slow model need not hold up the draw
_RECENT = 10 * MINUTE


async def probe_failing(ctx: Context) -> None:
    models = [name for name, client in ctx.roster.clients.items() if not client.settings.is_entrant]
    for name in (*models, *(service.name for service in ctx.search_services)):
        if ctx.models.health.take_probe(name):
            ctx.jobs.start(Job("probe", name), partial(_probe, ctx, name))


async def check_generators(ctx: Context) -> None:
    """Probes them until one's key is not refused, since a window once opened cannot wait."""
    if not ctx.models.pausing:
        return
    for name in ctx.roster.generators:
        client = ctx.roster.clients.get(name)  # a reload may have come meanwhile
        if not client or client.settings.is_entrant or not client.settings.key_name:
            return
        if (schedule.get(ctx.db, Job("model", name)).succeeded_at or 0) < ctx.now() - _RECENT:
            with suppress(TimeoutError):
                await asyncio.wait_for(_probe(ctx, name), _KEY_CHECK_SECONDS)
        if not ctx.models.health.refusal(name):
            return


def generators_refusal(ctx: Context) -> str | None:
    """Why every crux would be missed, if it would."""
    refusals = {name: ctx.models.health.refusal(name) for name in ctx.roster.generators}
    if not refusals or not all(refusals.values()):
        return None
    name, cause = next(iter(refusals.items()))
    return f"every generator is refused, so a window would get no crux; {name}: {cause}"


async def _probe(ctx: Context, name: str) -> None:
    with suppress(OutsideError):  # the meter has noted it
        for service in ctx.search_services:
            if service.name == name:
                await search_service(ctx, service, PROBE, "government", ctx.now() - DAY, ctx.now())
                return
        if name in ctx.roster.clients:
            with ctx.model(name, PROBE) as model:
                await model.chat(_GREETING, "").say(_GREETING.text)
