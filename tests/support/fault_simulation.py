"""Ninety simulated days of the real daemon, with crashes, outages, duplicates and late news.

A seed chooses the world and everything that goes wrong in it.
"""

from collections import Counter
from functools import partial
from random import Random

from msgspec.structs import replace

from cruxd.offline.demo import START
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.publisher import Canned
from cruxd.sandbox.world import FEEDS, Publication, World
from cruxd.sandbox.world_player import JUDGE
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.promises import Audit, Record, witnessing
from tests.support.simulated_daemon import close, simulated_daemon
from tests.support.truth import Truth

DAYS = 90
WORLDS = 10  # seeds share these, and so share their undisturbed runs
LAST = START + DAYS * DAY
_MARKETS = 4
_STEP = 12 * HOUR  # the daemon also gets a turn at each fault, restart and retry of a generator
_LATEST_NEWS = 20 * HOUR  # a closing run waits a day, and promises nothing for later reports
# A crash comes at one of these writes, or a few writes after it.
_LAST_WORDS = (
    *("INTO windows ", "INTO calls ", "INTO call_bodies", "UPDATE cruxes SET sealed_at"),
    *("INTO verdicts", "INTO window_changes", "INTO ledger", "INTO bars", "INTO articles", ""),
)


def world_of(seed):
    """In every other world, one market closes on the way."""
    world = World(seed % WORLDS, START, DAYS, _MARKETS)
    if seed % 2:
        at = START + Random(seed % WORLDS).randrange(20, 70) * DAY + 30 * MINUTE
        close(world, world.markets[0].id, at, "Yes")
    return world


def staged(world, seed, path, at=START):
    return simulated_daemon(world, path, _STEP, at, windows={"per_day": 1, "seed": seed % WORLDS})


def with_unruly_news(world, random):
    """Some articles reach their feed late, and some come again under another address."""
    happenings = []
    for each in world.happenings:
        if isinstance(each, Publication) and each.at > START:
            if random.random() < 0.25:
                each = replace(each, at=each.at + random.randrange(MINUTE, _LATEST_NEWS))
            if random.random() < 0.15:
                copy = replace(each.article, url=f"{each.article.url}?utm_source=again")
                again_at = each.at + random.randrange(2 * DAY)
                happenings.append(Publication(again_at, random.choice(FEEDS), copy))
        happenings.append(each)
    world.happenings = sorted(happenings, key=lambda each: each.at)
    return world


class FaultSimulation:
    def __init__(self, sim, random):
        self._sim = sim
        self._random = random
        self._plan = []  # (time, what to do), soonest last
        self._restart_at = START
        self._doom = None
        self._unwritable = False
        self.done = Counter()
        for fault in (
            *(self._exchange_down, self._history_down, self._stutter, self._wrong_clock),
            *(self._news_down, self._feed_down, self._models_down, self._judge_refuses),
            *(self._disk_fails, self._sockets_cut),
        ):
            for _ in range(random.randint(0, 3)):
                begins = self._moment()
                self._plan += [
                    (begins, partial(self._switch, fault, True)),
                    (begins + self._duration(), partial(self._switch, fault, False)),
                ]
        self._plan += [(self._moment(), self._doom_it) for _ in range(random.randint(6, 12))]
        self._plan.sort(key=lambda step: -step[0])

    async def run(self):
        sim = self._sim
        while True:
            while self._plan and self._plan[-1][0] <= sim.time:
                self._plan.pop()[1]()
            if not sim.daemon and sim.time >= self._restart_at:
                await sim.start()
            if sim.daemon:
                await self._work()
            if sim.time >= LAST:
                return
            stops = [LAST, *(at for at, _ in self._plan[-1:])]
            await sim.move_on(min(stops if sim.daemon else [*stops, self._restart_at]))

    async def _work(self):
        sim = self._sim
        if self._doom:
            sim.db.connection.dies_at, self._doom = self._doom, None
        sim.db.connection.cursor().execute(f"PRAGMA query_only = {self._unwritable}")
        await sim.work()
        if not sim.daemon:
            self.done["crashes"] += 1
            stopped_for = self._duration() if self._random.random() < 0.4 else 10
            self._restart_at = sim.time + stopped_for

    def _moment(self):
        """Half of all trouble starts just before a midnight, when draws and deadlines fall."""
        midnight = START + self._random.randrange(1, DAYS) * DAY
        if self._random.random() < 0.3:  # windows open in the first days, and then every 30
            midnight = (
                START + (self._random.randrange(4) + self._random.choice((1, 30, 31, 60, 61))) * DAY
            )
        return midnight - self._random.randrange(self._random.choice((HOUR, DAY)))

    def _duration(self):
        longest = self._random.choices((HOUR, 12 * HOUR, 2 * DAY, 7 * DAY), (30, 40, 28, 2))[0]
        return self._random.randrange(MINUTE, longest)

    def _switch(self, fault, on):
        self.done["outages"] += on
        fault(on)

    def _doom_it(self):
        random = self._random
        self._doom = random.choice(_LAST_WORDS), random.choice((0, 0, 1, 2, 3, 5, 8))

    def _exchange_down(self, on):
        self._sim.exchange.down = on

    def _sockets_cut(self, _):
        for client in self._sim.exchange.clients:
            client.cut()

    def _history_down(self, on):
        self._sim.exchange.faults.statuses = {"/v2/trades": 503} if on else {}

    def _stutter(self, on):
        self._sim.exchange.faults.stutter = on

    def _wrong_clock(self, on):
        size = self._random.choice((2 * HOUR, 3 * DAY, 40 * DAY))
        self._sim.skew = self._random.choice((size, -size)) if on else 0

    def _news_down(self, on):
        self._sim.publisher.down = on

    def _feed_down(self, on):
        path = f"/feeds/{self._random.choice(FEEDS)}.xml"
        self._sim.publisher.canned = {path: Canned(status=500)} if on else {}

    def _models_down(self, on):
        self._sim.host.down = on

    def _judge_refuses(self, on):
        failure = self._random.choice(("rate_limit", "quota", "hang_up", "error_in_200", "html"))
        self._sim.host.add(
            JUDGE, (lambda _: ModelResponse(failure=failure)) if on else stand_ins.judge
        )

    def _disk_fails(self, on):
        self._unwritable = on


async def calm_record(seed, folder):
    """The same world, with nothing going wrong. It is held to the promises too."""
    world, journal, path = world_of(seed), [], folder / f"calm-{seed}.db"
    async with staged(world, seed, path) as sim:
        with witnessing(sim, journal.append):
            await sim.start()
            await sim.run_until(LAST)
            await sim.stop()
    record = read(path)
    assert not (broken := Audit(record, journal, Truth(world)).broken), f"seed {seed}: {broken}"
    return record


async def disturbed_run(seed, path):
    """Returns the journal, the truth, and a count of the trouble made."""
    random, journal = Random(seed), []
    world = with_unruly_news(world_of(seed), random)
    async with staged(world, seed, path) as sim:
        with witnessing(sim, journal.append):
            chaos = FaultSimulation(sim, random)
            await chaos.run()
            await sim.stop()
    return journal, Truth(world), chaos.done


def read(path):
    with open_for_reading(path) as db:
        return Record(db)
