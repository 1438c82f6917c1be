"""The real daemon in a simulated world, with crashes, outages, damage, duplicates and late news.

A seed chooses the world, whether there is an outside search, and everything that goes wrong.
"""

from collections import Counter
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from random import Random

from cruxd.offline.demo import START
from cruxd.results import recovery
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.publisher import Canned
from cruxd.sandbox.world import FEEDS
from cruxd.sandbox.world_player import JUDGE
from cruxd.state import backups
from cruxd.state.database import DamagedDatabase
from cruxd.state.files import open_for_reading
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.fault_worlds import BUSY, BUSY_KEEPS, WEEK, WORLDS, with_unruly_news, world_of
from tests.support.promises import Audit, Record, witnessing
from tests.support.simulated_daemon import simulated_daemon
from tests.support.truth import Truth

OUTAGES = (
    *("exchange_down", "history_down", "status_down", "lagging_index", "frozen_book"),
    *("sockets_cut", "stutter", "wrong_clock", "news_down", "dead_feed", "models_down"),
    *("judge_refuses", "full_disk", "stop"),
)
KINDS = (*OUTAGES, "crash", "restore", "damaged_pages")
_STEP = 12 * HOUR  # the daemon also gets a turn at each fault, restart and retry of a generator
_PAGE = 4096
# A crash comes at one of these writes, or a few writes after it.
_LAST_WORDS = (
    *("INTO windows ", "INTO calls ", "INTO call_bodies", "UPDATE cruxes SET sealed_at"),
    *("INTO verdicts", "INTO window_changes", "INTO ledger", "INTO bars", "INTO articles", ""),
)


def has_search(seed):
    return seed // WORLDS % 2 == 1


@asynccontextmanager
async def staged(world, seed, path, scale, at=START):
    async with simulated_daemon(world, path, _STEP, at) as sim:
        days = {"days": scale.window_days, "min_days": scale.window_days}
        search = {"url": sim.simulation.url, "spacing_seconds": 0, "searches_per_crux": 0}
        sim.configure(
            windows={"per_day": scale.draws_a_day, "seed": seed % WORLDS, **days},
            **{"gdelt": search} if has_search(seed) else {},
        )
        yield sim


class FaultSimulation:
    def __init__(self, sim, random, journal, scale, kinds):
        self._sim = sim
        self._random = random
        self._journal = journal
        self._scale = scale
        self._plan = []  # (time, what to do), soonest last
        self._restart_at = START
        self._doom = None
        self._disk_is_full = self._stopped = self._damaged = False
        self._backup, self._backed_up = sim.path.with_suffix(".backup"), 0
        self._lengths = {"dead_feed": (2, 30, 28, 40), "stop": (5, 35, 50, 10)}
        self.done = Counter()
        for kind in random.choices(kinds, k=random.choice(scale.faults)) if kinds else ():
            self._schedule(kind)
        for _ in range(random.choice(scale.faults) // 2 if "crash" in kinds else 0):
            self._schedule("crash")
        self._plan.sort(key=lambda step: -step[0])

    def _schedule(self, kind):
        fault, begins = getattr(self, f"_{kind}"), self._moment()
        ends = begins + self._duration(*self._lengths.get(kind, ()))
        if kind in OUTAGES:
            self._plan += [(begins, partial(fault, True)), (ends, partial(fault, False))]
        elif kind == "crash":
            self._plan.append((begins, fault))
        elif self.done["restore"] or self.done["damaged_pages"]:
            return  # one loss of the file is enough for a run
        else:
            backup_at = max(START + MINUTE, begins - self._random.randrange(MINUTE, DAY))
            self._plan += [(backup_at, self._back_up), (max(begins, backup_at + 1), fault)]
            self._plan.append((max(ends, backup_at + 2), self._recover))
        self.done[kind] += 1

    async def run(self):
        """Until the trouble is over and every window has ended."""
        sim, last = self._sim, self._scale.last
        await sim.start()
        await sim.work()  # the first poll brings two weeks of news for the briefs
        sim.publisher.forget_after(BUSY, BUSY_KEEPS)
        while sim.time < last and not self._is_over():
            stops = [last, *(at for at, _ in self._plan[-1:])]
            await sim.move_on(min(at for at in [*stops, self._restart_at] if at > sim.time))
            while self._plan and self._plan[-1][0] <= sim.time:
                await self._plan.pop()[1]()
            if not (sim.daemon or self._stopped) and sim.time >= self._restart_at:
                await self._start()
            if sim.daemon:
                await self._work()
        await sim.stop()

    def _is_over(self):
        sim = self._sim
        if self._plan or not sim.daemon or sim.time < START + self._scale.draw_days * DAY:
            return False
        return not sim.db.rows("SELECT 1 FROM window_scores WHERE status IN ('open', 'settling')")

    async def _start(self):
        try:
            await self._sim.start()
        except (DamagedDatabase, UserError):
            if not self._damaged:
                raise
            await self._sim.stop()

    async def _work(self):
        sim = self._sim
        if self._doom:
            sim.db.connection.dies_at, self._doom = self._doom, None
        with sim.disk_full() if self._disk_is_full else nullcontext():
            await sim.work()
        if not sim.daemon:
            stopped_for = self._duration() if self._random.random() < 0.4 else 10
            self._restart_at = sim.time + stopped_for

    def _moment(self):
        """Half of all trouble starts just before a midnight, when draws and deadlines fall."""
        midnight = START + self._random.randrange(1, self._scale.days) * DAY
        return midnight - self._random.randrange(self._random.choice((HOUR, DAY)))

    def _duration(self, *weights):
        lengths = HOUR, 12 * HOUR, 2 * DAY, 7 * DAY
        longest = self._random.choices(lengths, weights or (20, 40, 38, 2))[0]
        return self._random.randrange(MINUTE, longest)

    async def _crash(self):
        random = self._random
        self._doom = random.choice(_LAST_WORDS), random.choice((0, 0, 1, 2, 3, 5, 8))

    async def _stop(self, on):
        self._stopped = on
        if on:
            await self._sim.stop()

    async def _exchange_down(self, on):
        self._sim.exchange.down = on

    async def _sockets_cut(self, _):
        for client in self._sim.exchange.clients:
            client.cut()

    async def _history_down(self, on):
        self._sim.exchange.faults.statuses["/v2/trades"] = 503 if on else None

    async def _status_down(self, on):
        self._sim.exchange.faults.statuses["/v2/status"] = 503 if on else None

    async def _lagging_index(self, on):
        """It comes with a cut, since only the hours that a socket missed need the index."""
        self._sim.exchange.faults.trades_lag = self._random.randrange(HOUR, 2 * DAY) if on else 0
        await self._sockets_cut(on)

    async def _frozen_book(self, on):
        market = self._random.choice(self._sim.world.markets)
        self._sim.exchange.faults.frozen = {market.id} if on else set()

    async def _stutter(self, on):
        self._sim.exchange.faults.stutter = on

    async def _wrong_clock(self, on):
        size = self._random.choice((2 * HOUR, 3 * DAY, 40 * DAY))
        self._sim.skew = self._random.choice((size, -size)) if on else 0

    async def _news_down(self, on):
        self._sim.publisher.down = on  # and the search service with it

    async def _dead_feed(self, on):
        path = f"/feeds/{self._random.choice(FEEDS)}.xml"
        self._sim.publisher.canned = {path: Canned(status=503)} if on else {}

    async def _models_down(self, on):
        self._sim.host.down = on

    async def _judge_refuses(self, on):
        failure = self._random.choice(("rate_limit", "quota", "hang_up", "error_in_200", "html"))
        self._sim.host.add(
            JUDGE, (lambda _: ModelResponse(failure=failure)) if on else stand_ins.judge
        )

    async def _full_disk(self, on):
        self._disk_is_full = on

    async def _back_up(self):
        backups.copy(self._sim.path, self._backup)
        self._backed_up = len(self._journal)

    async def _restore(self):
        """The disk dies, and the daemon stays down until the backup is put back."""
        await self._sim.stop()
        self._restart_at = self._scale.last
        for file in self._sim.path.parent.glob(f"{self._sim.path.name}*"):
            file.unlink()

    async def _damaged_pages(self):
        """The daemon goes on with the damaged file for as long as it can."""
        await self._sim.stop()
        self._journal.append({"event": "damage", "at": self._sim.time})
        self._damaged, pages = True, self._sim.path.stat().st_size // _PAGE
        with self._sim.path.open("r+b") as file:
            for page in self._random.sample(range(pages), self._random.choice((1, 3, 10))):
                file.seek(page * _PAGE)
                file.write(bytes(_PAGE))

    async def _recover(self):
        """What the manual tells an operator to do: repair, and failing that restore."""
        sim, path = self._sim, self._sim.path
        await sim.stop()
        self._journal.append({"event": "recovery", "at": sim.time})
        self._damaged, self._restart_at = False, sim.time
        try:
            recovery.repair(path, recovery.kept_as(path))
            self.done["repairs"] += 1
        except UserError:
            done = recovery.restore(self._backup, path, path, recovery.kept_as(path), sim.time)
            if done.damaged_tables != []:
                self._journal.append({"event": "loss", "at": sim.time, "since": self._backed_up})


async def run(seed, path, scale=WEEK, kinds=KINDS):
    """Returns the journal, the truth, and a count of the trouble made."""
    random, journal, world = Random(seed), [], world_of(seed, scale)
    if kinds:
        world = with_unruly_news(world, random)
    async with staged(world, seed, path, scale) as sim:
        with witnessing(sim, journal.append):
            simulation = FaultSimulation(sim, random, journal, scale, kinds)
            await simulation.run()
    return journal, Truth(world), simulation.done


async def calm_record(seed, folder, scale=WEEK):
    """The same world, with nothing going wrong. It is held to the promises too."""
    journal, truth, _ = await run(seed, path := folder / f"calm-{seed}.db", scale, kinds=())
    audit = Audit(record := read(path), journal, truth)
    assert not (audit.broken or audit.lost), f"seed {seed}: {audit.broken or audit.lost}"
    return record


def read(path):
    with open_for_reading(path) as db:
        return Record(db)
