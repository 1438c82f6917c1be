"""Whether a study finds the gaps that `cruxd plan` calls detectable, four times in five.

python -m benchmarks.study_power REPLAY.db. The prices are the replay's; the models are simulated.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.statistics_pool import Sampler, read_pool
from cruxd.offline import power
from cruxd.scoring.evidence import ALPHA
from cruxd.scoring.paired import paired_gap
from cruxd.scoring.shares import oracle_share
from cruxd.state.files import open_for_reading

_STUDIES = 400


def found(sampler: Sampler, score: str, gap: float, n: int, tests: int) -> float:
    """The weaker model has the lesser of `power.SKILLS`, and the other leads it by `gap`."""

    def scored(kl: np.ndarray, oracle: np.ndarray) -> np.ndarray:
        return oracle_share(kl, oracle) if score == "share" else kl

    random, oracle = sampler.random, sampler.oracle
    weaker = (power.SKILLS[1] - 1) * random.mean() / (oracle - random).mean()
    stronger = weaker + gap / (scored(oracle, oracle) - scored(random, oracle)).mean()
    wins = 0
    for _ in range(_STUDIES):
        draw = sampler.whole_events(n)
        a, b = (scored(draw.skilled(r).scores, draw.windows.oracle_kl) for r in (stronger, weaker))
        result = paired_gap(a - b, draw.windows.events)
        wins += (result.gap or 0) > 0 and (result.p_value or 1) <= ALPHA / tests
    return wins / _STUDIES


def main(path: Path) -> None:
    sampler = Sampler(read_pool(path), np.random.default_rng(0))
    with open_for_reading(path) as db:
        spreads = power.measure(db, ())
    print("| Score | Windows | Tests | Detectable gap | Found |\n|---|---|---|---|---|")
    for score, spread in (("bits", spreads.bits), ("share", spreads.share)):
        for n, tests in ((150, 1), (600, 1), (600, 15), (2000, 15)):
            if gap := spread.detectable(n, tests):
                share = found(sampler, score, gap, n, tests)
                print(f"| {score} | {n} | {tests} | {gap:.2g} | {share:.0%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
