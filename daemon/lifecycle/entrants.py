"""Asks outside entrants, and decides whose failure a silence is."""

from functools import partial

from cruxd.daemon.config.secrets import find_secret
from cruxd.daemon.context import Context
from cruxd.state import deliveries, meta, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant


class Entrants:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._listening: set[int] = set()

    async def ask(self, crux: StoredCrux, due_at: Instant) -> None:
        """All of its windows go out at once, so that it cannot hold some back by being slow."""
        from cruxd.agents import entrant  # slow to import

        ctx, db = self._ctx, self._ctx.db
        settings = ctx.roster.clients[crux.model].settings
        secret = find_secret(settings.key_name or "")
        if secret is None:
            raise OutsideError(f"{crux.model} has no secret; set {settings.key_name}")
        window, brief = windows.get(db, crux.window_id), windows.brief(db, crux.window_id)
        trial = meta.mode(db) != "live"
        body = entrant.request_body(f"crux-{crux.id}", window, brief, due_at, trial=trial)
        meter = ctx.meter(crux.model, Attribution("generate", window.id, crux.id))
        on_sent = partial(deliveries.sent, db, crux.id)
        self._listening.add(crux.id)
        try:
            with meter.watching():
                await entrant.ask(settings, secret, meter, body, due_at - ctx.now(), on_sent)
        except OutsideError:
            deliveries.failed(db, crux.id)
            raise
        finally:
            self._listening.discard(crux.id)

    def kept_silent(self, crux: StoredCrux) -> bool:
        """It has seen the market and not answered, and it was not we who hung up."""
        awaited = deliveries.awaited(self._ctx.db, crux.id)
        return awaited is False or (awaited is True and crux.id in self._listening)
