"""Makes the ledger's head known after each round of seals: in the log, and to an authority."""

from functools import partial

import structlog

from cruxd.daemon.context import Context
from cruxd.state import cruxes, ledger, outbox, public_digests, stamps
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import HOUR, MINUTE, format_time
from cruxd.state.stamps import Stamp
from cruxd.streams.http import Http, without_secrets

log = structlog.get_logger()

_RETRY = Backoff(15, 15 * MINUTE)
_SEAL_WAITS = MINUTE  # for the rest of its round, so that one slow model delays no other's stamp
_OTHERS_WAIT = 6 * HOUR  # verdicts and corrections, if no seal comes to take them along


class LedgerStamps:
    """Logs and stamps the head. It runs after the seals, so no authority can hold one up."""

    def __init__(self, ctx: Context, http: Http) -> None:
        self._ctx = ctx
        self._http = http

    async def tick(self) -> None:
        ctx = self._ctx
        url, is_due = ctx.config.proof.authority_url, self._is_due(stamps.last_logged(ctx.db))
        if url and is_due:  # so that the stamp vouches for a release too
            public_digests.append(ctx.db, ctx.now())
        if is_due and (head := ledger.head(ctx.db)):
            log.info("ledger_head", position=head.position, hash=head.hash)
            with ctx.db.transaction():
                stamps.mark_logged(ctx.db, head.position)
                about = {"position": head.position, "hash": head.hash}
                outbox.add(ctx.db, "ledger_head", about, ctx.now())
        if url and self._is_due(stamps.last_stamped(ctx.db)):
            ctx.jobs.start(Job("stamp", "head"), partial(self._stamp, url), _RETRY)

    def _is_due(self, last_position: int) -> bool:
        db, now = self._ctx.db, self._ctx.now()
        sealed_at, made_at = stamps.oldest_after(db, last_position)
        if sealed_at is not None:
            return now >= sealed_at + _SEAL_WAITS or not cruxes.asking(db)
        return made_at is not None and now >= made_at + _OTHERS_WAIT

    async def _stamp(self, url: str) -> None:
        from cruxd.streams.timestamps import request_stamp  # slow to import

        head = ledger.head(self._ctx.db)
        assert head is not None
        stamped_at, reply = await request_stamp(self._http, url, head.hash.encode())
        stamps.add(self._ctx.db, Stamp(head.position, without_secrets(url), stamped_at, reply))
        log.info(
            "ledger_stamped",
            position=head.position,
            hash=head.hash,
            stamped_at=format_time(stamped_at),
        )
