"""Look at a simulated board every day, and note when each kind of test first names a winner."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from benchmarks.statistics_pool import FLAT, Draw
from cruxd.scoring.contests import TIMING_MARGIN, Entrant, Ints, Windows, against_timing, contest
from cruxd.scoring.evidence import STAKES, log_mixture
from cruxd.scoring.voi import Floats


def first_pair_win(draw: Draw, ours: Entrant, theirs: Entrant, threshold: float) -> int | None:
    """The number of windows at the first win."""
    windows = draw.windows
    for n in _possible_wins(draw, ours.scores - theirs.scores, threshold):
        result = contest(head(windows, n), first(ours, n), first(theirs, n), threshold)
        if result and result.won:
            return int(n)
    return None


def first_timing_win(
    draw: Draw, entrant: Entrant, threshold: float, margin: float = TIMING_MARGIN
) -> int | None:
    windows = draw.windows
    bar = np.minimum(margin * windows.random_kl, windows.oracle_kl)
    looks = _possible_wins(draw, entrant.scores - bar, threshold)
    over_deadline = entrant.scores - windows.deadline_kl
    for n in _possible_wins(replace(draw, looks=looks), over_deadline, threshold):
        result = against_timing(head(windows, n), first(entrant, n), threshold, margin)
        if result and result.won:
            return int(n)
    return None


def _possible_wins(draw: Draw, gaps: Floats, threshold: float) -> Ints:
    """A win needs both the bet and the gaps in bits, so only those days need the whole verdict."""
    oracle, events = draw.windows.oracle_kl, draw.windows.events
    looks = bet_wins(draw, gaps / np.maximum(oracle, FLAT), threshold)
    if not len(looks):
        return looks
    order = np.argsort(events, kind="stable")
    running = gaps[order].cumsum() - gaps[order]
    earlier = np.empty_like(gaps)  # the sum of each window's event before it
    earlier[order] = running - running[np.searchsorted(events[order], events[order])]
    squares = (gaps * (gaps + 2 * earlier)).cumsum()[looks - 1]
    scale = oracle.cumsum()[looks - 1] / looks
    evidence = log_mixture(gaps.cumsum()[looks - 1] / scale, squares / scale**2)
    possible: Ints = looks[evidence >= np.log(threshold) - 1e-6]
    return possible


def bet_wins(draw: Draw, leads: Floats, threshold: float) -> Ints:
    if not len(looks := draw.looks):
        return looks
    wealth = np.log1p(np.outer(STAKES, leads)).cumsum(axis=1)[:, looks - 1]
    wins: Ints = looks[np.logaddexp.reduce(wealth) >= np.log(threshold * len(STAKES))]
    return wins


def t_test_wins(draw: Draw, gaps: Floats) -> bool:
    """A two-sided paired test at 5%, from the hundredth window on."""
    n = draw.looks[draw.looks >= 100]
    mean = gaps.cumsum()[n - 1] / n
    variance = ((gaps**2).cumsum()[n - 1] - n * mean**2) / (n - 1)
    return bool(np.any(np.abs(mean) > stdtrit(n - 1, 0.975) * np.sqrt(variance / n)))


def head(windows: Windows, n: int) -> Windows:
    return Windows(*(column[:n] for column in vars(windows).values()))


def first(entrant: Entrant, n: int) -> Entrant:
    return Entrant(entrant.scores[:n], entrant.days[:n])
