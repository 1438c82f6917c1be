"""A made-up board whose every figure can be worked out by hand.

Each market's price rises by 0.1 once in its window. `sharp` resolves just then, Yes where the
market does. `late` always resolves No at the deadline, when nothing moves. HOSTILE is `sharp` in
the even windows, but flagged in the first; it misses the second, and the rest cannot be resolved.
"""

import asyncio
import math

from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes

WINDOWS = 64
HOSTILE = r"=[x](y) <script>|$a_b$ & 50% \input{z} --"


def start(number):
    return tapes.START + number // 2 * DAY


def jump(number):
    return start(number) + 3 * DAY


def beliefs(number):
    return (200 + 5 * number) / 1000, (300 + 5 * number) / 1000


def kl(number):
    p, q = beliefs(number)
    return q * math.log2(q / p) + (1 - q) * math.log2((1 - q) / (1 - p))


def outcome(number):
    return "No" if number % 4 else "Yes"


def tape():
    markets, prices, windows, cruxes = [], [], [], []
    for n in range(WINDOWS):
        name, end = f"m{n}", start(n) + 7 * DAY
        closed = {"closed_at": end + 4 * DAY, "outcome": outcome(n)} if n < 40 else {}
        markets.append(tapes.market(id=name, event_id=f"e{n // 2}", **closed))
        price = tapes.step(jump(n), *beliefs(n))
        prices += tapes.readings(name, price, start(n) - 4 * DAY, end + 72 * HOUR)
        windows.append(tapes.window(name, start(n), end))
        own = {"market_id": name, "window_start": start(n)}
        ferry = {"question": "Will the ferry carry at least 5,000 people?", "criteria": "Reuters."}
        cruxes.append(tapes.crux("sharp", jump(n), outcome(n), **own, **ferry))
        cruxes.append(tapes.crux("late", end - 1, "No", **own, question="Will the premier go?"))
        own |= {"question": f"Will the ferry carry over {5 + n % 2}k?", "criteria": "The BBC."}
        if n == 1:
            own |= {"status": "missed", "recorded": False}
        if n % 2:
            cruxes.append(tapes.crux(HOSTILE, None, None, failure="temporal", **own))
        else:
            cruxes.append(tapes.crux(HOSTILE, jump(n), flags=() if n else ("asks_price",), **own))
    return tapes.tape(markets, prices, windows=windows, cruxes=cruxes)


def replayed(path, recorded):
    with open_for_writing(path, "replay") as db:
        asyncio.run(tapes.play(db, recorded))
    return path
