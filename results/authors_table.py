"""The paper's Table 1 from the authors' release, by their exact rules.

They score a time wherever it has prices, even before the crux was written. A database admits no
such score, so this table is computed apart from one.
"""

from collections.abc import Mapping

import numpy as np

from cruxd.results.output.columns import count, interval, number, p_value, text
from cruxd.results.output.tables import Table
from cruxd.results.window_scores import pivot_of
from cruxd.scoring.beliefs import Beliefs
from cruxd.scoring.prices import trusted_prices
from cruxd.scoring.t_test import paired_p_value, t_interval
from cruxd.state.records.times import HOUR
from cruxd.streams.tapes.cruxbench import Original
from cruxd.streams.tapes.tape import Tape

_TABLE = Table(
    "table1",
    "Table 1, by the authors' exact rules",
    [
        *(text("model"), number("voi_kl", "VOI"), interval("ci_low", "ci_high", "95% CI")),
        *(p_value(), count("resolved"), count("n")),
    ],
    note="p: one-sided, against each market's random baseline, and not corrected.",
)


def authors_table(tape: Tape, originals: Mapping[str, Original]) -> Table:
    scores: dict[str, list[float]] = {crux.model: [] for crux in tape.cruxes}
    random, oracle, kept = [], [], []
    for window in tape.windows or ():
        own = originals[window.market_id]
        beliefs = Beliefs(trusted_prices(own.prices, own.volumes))
        every = beliefs.candidates(0, len(own.prices))
        hours = own.first_hour + HOUR * every.pivots
        within = every.kl[(window.start - HOUR < hours) & (hours < window.end)]
        if not len(within):
            continue
        kept.append(own)
        random.append(float(within.mean()))
        oracle.append(float(within.max()))
        by_pivot = dict(zip(hours.tolist(), every.kl.tolist(), strict=True))
        for model, values in scores.items():
            values.append(by_pivot.get(pivot_of(own.times.get(model) or 0), 0.0))
    if not kept:
        return _TABLE
    rows = [
        _row(model, values)
        | {"p_value": paired_p_value(values, random)}
        | {"resolved": sum(model in own.times for own in kept)}
        for model, values in sorted(scores.items(), key=lambda each: -sum(each[1]))
    ]
    return _TABLE.of([*rows, _row("(random)", random), _row("(oracle)", oracle)])


def _row(name: str, values: list[float]) -> dict[str, object]:
    low, high = t_interval(values) or (None, None)
    mean = float(np.mean(values))
    return {"model": name, "voi_kl": mean, "ci_low": low, "ci_high": high, "n": len(values)}
