"""The paper's Table 1, from sums that each new final window is added to.

The sums are exact integers, so adding windows day by day gives the very figures that starting
afresh does, and costs no more in the twelfth month than in the second.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from cruxd.results.model_scores import model_scores
from cruxd.scoring.t_test import Mean
from cruxd.state import scores
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.scores import Result, Standing, Sums

_BITS = 128  # a score is held as a whole number of 2**-128 bits
_SHARE_BITS = 40  # few enough for SQLite, which adds them up in a migration


def rank(db: Database) -> None:
    """Rank every board afresh, as is needed whenever a final score has changed."""
    for board in get_args(Board):
        _save(db, board, sums_of(scores.final_results(db, board)))


def rank_also(db: Database, window_ids: Sequence[int]) -> None:
    """Add windows that became final in this transaction."""
    for board in get_args(Board):
        if results := scores.final_results(db, board, window_ids):
            _save(db, board, _added(scores.sums(db, board), results))


def sums_of(results: Iterable[Result]) -> dict[str, Sums]:
    return _added({}, results)


def standings(results: Iterable[Result]) -> list[Standing]:
    """Return each model's standing over these results, best first."""
    table = [_standing(model, sums) for model, sums in sums_of(results).items()]
    return sorted(table, key=lambda row: (row.voi_kl is None, -(row.voi_kl or 0), row.model))


def mean_score(kls: Sequence[float]) -> float:
    """Average a model's scores to the very figure that its standing would show."""
    return _mean(sum(map(_exact, kls)), len(kls))


def _save(db: Database, board: Board, by_model: dict[str, Sums]) -> None:
    rows = ((_standing(model, sums), sums) for model, sums in by_model.items())
    scores.save_standings(db, board, rows)


def _added(before: dict[str, Sums], results: Iterable[Result]) -> dict[str, Sums]:
    by_model = defaultdict[str, Sums](Counter, before)
    cruxes = list(results)
    for row in cruxes:
        sums = by_model[row.model]
        sums["missed" if row.status == "missed" else "cruxes"] += 1
        sums["resolved"] += row.status == "resolved"
        sums["no_coverage"] += row.no_coverage
        if row.feeds_only is not None:
            sums["feeds_only" if row.feeds_only else "searched"] += 1
    for score in model_scores(cruxes):
        row = score.first
        sums, kl, random_kl = by_model[row.model], _exact(score.kl), _exact(row.random_kl)
        sums["n"] += 1
        sums["share"] += int(math.ldexp(score.share, _SHARE_BITS))
        sums["kl"] += kl
        sums["kl_squared"] += kl**2
        sums["excess_squared"] += (kl - random_kl) ** 2
        sums["audited"] += _exact(score.audited_kl)
        sums["random"] += random_kl
        sums["oracle"] += _exact(row.oracle_kl)
    return by_model


def _exact(bits: float) -> int:
    return int(math.ldexp(bits, _BITS))


def _mean(total: int, n: int) -> float:
    return total / (n << _BITS)


def _standing(model: str, sums: Sums) -> Standing:
    n = sums["n"]

    def mean(name: str) -> float | None:
        return _mean(sums[name], n) if n else None

    voi = _spread_mean(n, sums["kl"], sums["kl_squared"])
    excess = _spread_mean(n, sums["kl"] - sums["random"], sums["excess_squared"])
    ci_low, ci_high = voi.interval() if voi else (None, None)
    return Standing(
        model=model,
        n=n,
        voi_kl=mean("kl"),
        ci_low=ci_low,
        ci_high=ci_high,
        p_value=excess.p_above_zero() if excess else None,
        random_kl=mean("random"),
        oracle_kl=mean("oracle"),
        resolved=sums["resolved"],
        missed=sums["missed"],
        voi_kl_audited=mean("audited"),
        no_coverage=sums["no_coverage"],
        voi_share=sums["share"] / (n << _SHARE_BITS) if n else None,
        settled_share=sums["resolved"] / sums["cruxes"] if n else None,
        feeds_only=sums["feeds_only"],
        searched=sums["searched"],
        cruxes=sums["cruxes"],
    )


def _spread_mean(n: int, total: int, squares: int) -> Mean | None:
    if n < 2:
        return None
    variance = (n * squares - total**2) / ((n * (n - 1)) << (2 * _BITS))
    return Mean.of(n, _mean(total, n), math.sqrt(variance))
