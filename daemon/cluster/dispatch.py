"""Hands model calls to workers, and stores what comes back.

A queue holds only tickets. A worker must claim a ticket's job before it calls the model, and the
claim is when the call is recorded and held to the budget. So a ticket may be stale or be delivered
twice, and costs nothing.

Time here is counted in beats, and not read from a clock, so that a pause of our own is never taken
for a worker's silence.
"""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

import structlog
from msgspec.structs import replace

from cruxd.agents.llm.chat import Reply, Turn, TurnTaken
from cruxd.agents.llm.providers import ModelSettings
from cruxd.daemon.cluster import messages
from cruxd.daemon.cluster.messages import JOBS, Claim, Grant, Hello, ModelIdentity, WorkerReply
from cruxd.daemon.services.meter import CallMeter
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.state import calls, leases
from cruxd.state.database import Database, StorageError
from cruxd.state.leases import Lease
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant
from cruxd.streams.nats.connection import NatsConnection

log = structlog.get_logger()

TICKET_SECONDS = 5  # one that a worker has taken but not claimed then goes to another
_MOST_WORKERS_LOST = 3  # the job itself may be what kills them


@dataclass(eq=False)
class _Job:
    settings: ModelSettings
    registration: ModelIdentity
    meter: CallMeter
    turn: Turn
    template: Template
    dollars: float | None
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    outcome: asyncio.Future[TurnTaken] = field(default_factory=asyncio.Future)
    posted: bool = False
    holder: str | None = None  # the attempt under way
    attempts: list[str] = field(default_factory=list)
    unserved_beats: int = 0

    def end(self, result: TurnTaken | Exception) -> None:
        if self.outcome.done():
            return
        if isinstance(result, Exception):
            self.outcome.set_exception(result)
        else:
            self.outcome.set_result(result)


@dataclass
class _Held:
    lease: Lease
    silent_beats: int = 0
    delivered_at: Instant | None = None  # to the broker, while a full disk kept us from reading


@dataclass
class _Worker:
    models: frozenset[ModelIdentity]
    silent_beats: int = 0


class Dispatch:
    def __init__(self, db: Database, max_silent_beats: int) -> None:
        self._db = db
        self._max_silent_beats = max_silent_beats
        self._jobs: dict[str, _Job] = {}
        self._job_of: dict[str, _Job] = {}  # by attempt
        self._held = {lease.attempt: _Held(lease) for lease in leases.held(db)}
        self.workers: dict[str, _Worker] = {}
        self._to_post: asyncio.Queue[str] = asyncio.Queue()

    async def carry(
        self,
        settings: ModelSettings,
        meter: CallMeter,
        turn: Turn,
        template: Template,
        dollars: float | None,
    ) -> TurnTaken:
        """If this is cancelled, a call that has begun goes on, and its reply is still stored."""
        job = _Job(settings, ModelIdentity.of(settings), meter, turn, template, dollars)
        self._jobs[job.id] = job
        try:
            self._offer(job, self._orphans())
            return await job.outcome
        finally:
            del self._jobs[job.id]
            for attempt in job.attempts:
                del self._job_of[attempt]

    def serves(self, settings: ModelSettings) -> bool:
        return any(ModelIdentity.of(settings) in each.models for each in self.workers.values())

    async def post_tickets(self, connection: NatsConnection, models: Models) -> None:
        """For as long as a connection lasts. The broker may have lost what earlier ones sent."""
        await connection.purge(JOBS)
        for held in self._held.values():
            held.silent_beats = 0
        for waiting in self._jobs.values():
            waiting.posted = False
        self._to_post, declared = asyncio.Queue(), set[ModelIdentity]()

        async def declare(model: ModelIdentity) -> None:
            if model not in declared:
                await connection.declare_queue(JOBS, model.queue, model.subject, TICKET_SECONDS)
                declared.add(model)

        for settings in models.config.models:
            if settings.remote:
                await declare(ModelIdentity.of(settings))
        self._offer_all()
        while True:
            if job := self._jobs.get(await self._to_post.get()):
                await declare(job.registration)
                ticket = messages.encode(messages.QueuedJob(job=job.id))
                await connection.put(job.registration.subject, JOBS, secrets.token_hex(8), ticket)

    async def hear(self, hello: Hello) -> None:
        if hello.worker not in self.workers:
            log.info("worker_joined", worker=hello.worker, models=[m.name for m in hello.models])
        self.workers[hello.worker] = _Worker(frozenset(hello.models))
        for attempt in hello.attempts:
            if held := self._held.get(attempt):
                held.silent_beats = 0

    def note_deliveries(self, hello: Hello, now: Instant) -> None:
        """Date the replies that queue behind one that waits for room on the disk.

        A worker stops listing an attempt once the broker has its reply.
        """
        for attempt, held in self._held.items():
            if held.lease.worker == hello.worker:
                held.delivered_at = None if attempt in hello.attempts else held.delivered_at or now

    def delivered_calls(self) -> set[int]:
        return {held.lease.call_id for held in self._held.values() if held.delivered_at}

    async def grant(self, claim: Claim) -> Grant:
        job = self._jobs.get(claim.job)
        if job is None or job.outcome.done():
            return Grant()
        if job.holder:
            return Grant(turn=job.turn if job.holder == claim.attempt else None)
        if claim.registration != job.registration or claim.attempt in self._job_of:
            job.posted = False
            raise messages.Unusable(f"it is not a claim that fits a job for {job.settings.name}")
        db, attribution = self._db, job.meter.attribution
        if earlier := self._one_try(attribution):
            reply = Reply(earlier.text, finish_reason=earlier.finish_reason)
            job.end(TurnTaken(exchange=Exchange(request=""), reply=reply))
            return Grant()
        try:
            with db.transaction():
                call_id = job.meter.begin(job.template, job.dollars)
                lease = Lease(claim.attempt, call_id, claim.worker, job.settings.name, attribution)
                leases.grant(db, lease)
        except (OutsideError, StorageError) as error:
            job.end(error)
            return Grant()
        job.holder = claim.attempt
        job.attempts.append(claim.attempt)
        self._job_of[claim.attempt], self._held[claim.attempt] = job, _Held(lease)
        return Grant(turn=job.turn)

    async def settle(self, models: Models, outcome: WorkerReply) -> None:
        attempt, taken = outcome.attempt, outcome.taken
        if (lease := leases.find(self._db, attempt)) is None:
            return  # delivered twice
        exchange = self._at_our_prices(models.roster, lease.model, taken.exchange)
        job = self._job_of.get(attempt)
        if taken.reply and (lease.superseded or self._one_try(lease.attribution)):
            exchange = replace(exchange, text=None, error="another worker's reply came first")
        elif taken.reply and job and len(job.attempts) > 1:
            leases.supersede(self._db, set(job.attempts) - {attempt})
        at = self._held[attempt].delivered_at if attempt in self._held else None
        await models.meter(lease.model, lease.attribution).settle(lease.call_id, exchange, at)
        self._held.pop(attempt, None)
        # A worker that was given up on may still be first with a reply, but cannot fail the job.
        if job and (taken.reply or job.holder == attempt):
            job.end(taken)
        with suppress(StorageError):
            leases.end(self._db, attempt)

    def beat(self, outage: str | None, *, listening: bool) -> None:
        """Once a second. Nobody's silence counts during an outage, or while replies must wait."""
        if not outage and listening:
            self._count_silences()
        self._offer_all()
        served = {model for worker in self.workers.values() for model in worker.models}
        for job in self._jobs.values():
            in_hand = not outage and (job.holder or job.registration in served)
            job.unserved_beats = 0 if in_hand else job.unserved_beats + 1
            # A call that has begun needs no broker until it ends.
            if job.unserved_beats > self._max_silent_beats + (
                job.settings.timeout if job.holder else 0
            ):
                workers = {name: each.models for name, each in self.workers.items()}
                job.end(OutsideError(outage or why_unserved(job.registration, workers)))

    def _count_silences(self) -> None:
        for name, worker in list(self.workers.items()):
            worker.silent_beats += 1
            if worker.silent_beats > self._max_silent_beats:
                del self.workers[name]
                log.info("worker_left", worker=name)
        for held in list(self._held.values()):
            held.silent_beats += 1
            if held.silent_beats > self._max_silent_beats:
                self._abandon(held.lease)

    def _abandon(self, lease: Lease) -> None:
        """Its call stays unsettled, at the most that it can have cost, unless a reply comes yet."""
        about = {"window": lease.attribution.window_id, "crux": lease.attribution.crux_id}
        log.warning("call_abandoned", worker=lease.worker, model=lease.model, **about)
        del self._held[lease.attempt]
        with suppress(StorageError):  # or else the next start waits for it once more
            leases.abandon(self._db, lease.attempt)
        if job := self._job_of.get(lease.attempt):
            job.holder, job.posted = None, False
            if len(job.attempts) >= _MOST_WORKERS_LOST:
                job.end(OutsideError(f"{len(job.attempts)} workers fell silent during this call"))

    def _offer_all(self) -> None:
        orphans = self._orphans()
        for job in self._jobs.values():
            self._offer(job, orphans)

    def _offer(self, job: _Job, orphans: set[tuple[str, calls.Attribution]]) -> None:
        if not (job.posted or job.holder or (job.settings.name, job.meter.attribution) in orphans):
            job.posted = True
            self._to_post.put_nowait(job.id)

    def _orphans(self) -> set[tuple[str, calls.Attribution]]:
        """Calls that began before a restart, and must end before the same is asked again."""
        return {
            (held.lease.model, held.lease.attribution)
            for attempt, held in self._held.items()
            if attempt not in self._job_of
        }

    def _one_try(self, attribution: calls.Attribution) -> calls.Call | None:
        if attribution.purpose != "generate" or attribution.crux_id is None:
            return None
        return calls.generator_reply(self._db, attribution.crux_id)

    def _at_our_prices(self, roster: Roster, model: str, exchange: Exchange) -> Exchange:
        """The budget is the daemon's, so prices in its configuration beat a worker's."""
        client = roster.clients.get(model)
        if not client or client.settings.input_price is None or exchange.input_tokens is None:
            return exchange
        dollars = client.price(exchange.input_tokens, exchange.output_tokens or 0)
        return replace(exchange, dollars=dollars)


def why_unserved(wanted: ModelIdentity, workers: dict[str, frozenset[ModelIdentity]]) -> str:
    for worker, models in workers.items():
        for theirs in (model for model in models if model.name == wanted.name):
            for key in ModelIdentity.__struct_fields__:
                if (value := getattr(theirs, key)) != getattr(wanted, key):
                    return (
                        f"the worker {worker} has {wanted.name} with {key} = {value!r}, but it is "
                        f"registered with {getattr(wanted, key)!r}; mend the worker's configuration"
                    )
    return f"no worker serves {wanted.name}; start `cruxd worker` where its key or its hardware is"
