"""Look at a simulated board every day, and note when each kind of test first names a winner."""

import numpy as np
from scipy.special import stdtrit

from benchmarks.statistics_pool import Draw
from cruxd.scoring.contests import TIMING_MARGIN, Entrant, Ints, Windows, against_timing, contest
from cruxd.scoring.evidence import STAKES
from cruxd.scoring.voi import Floats


def first_pair_win(draw: Draw, ours: Entrant, theirs: Entrant, threshold: float) -> int | None:
    """The number of windows at the first win."""
    windows = draw.windows
    leads = (ours.scores - theirs.scores) / windows.oracle_kl
    # A win needs the bet to be won and a lead in bits, so only such days need the whole verdict.
    looks = bet_wins(draw, leads, threshold)
    for n in looks[(ours.scores - theirs.scores).cumsum()[looks - 1] > 0]:
        result = contest(head(windows, n), first(ours, n), first(theirs, n), threshold)
        if result and result.won:
            return int(n)
    return None


def first_timing_win(
    draw: Draw, entrant: Entrant, threshold: float, margin: float = TIMING_MARGIN
) -> int | None:
    windows = draw.windows
    bar = np.minimum(margin * windows.random_kl, windows.oracle_kl)
    for n in bet_wins(draw, (entrant.scores - bar) / windows.oracle_kl, threshold):
        result = against_timing(head(windows, n), first(entrant, n), threshold, margin)
        if result and result.won:
            return int(n)
    return None


def bet_wins(draw: Draw, leads: Floats, threshold: float) -> Ints:
    looks = draw.looks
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
