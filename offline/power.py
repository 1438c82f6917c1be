"""How much one window's gap between two models varies, and so what a study could detect."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean, harmonic_mean
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from cruxd.results.board import tabulate
from cruxd.results.likeness import likeness
from cruxd.results.window_scores import WindowPrices
from cruxd.scoring.contests import Ints
from cruxd.scoring.evidence import ALPHA, POWER, detectable_gap
from cruxd.scoring.means import MIN_WINDOWS
from cruxd.scoring.paired import UNSEEN_EVENTS
from cruxd.scoring.shares import oracle_share
from cruxd.scoring.voi import Floats
from cruxd.state import analysis, meta, windows
from cruxd.state.analysis import Cell
from cruxd.state.database import Database

# The standard deviation of one window's gap between two models, in bits. The top interval of the
# paper's Table 1 implies it for a score, and it is the gap's too if scores correlate at 0.5.
PAPER_SPREAD = 0.061
SKILLS = 2.0, 1.3  # times random: near the paper's best model, and near its worst

_LATEST_WINDOWS = 200
_ROUNDS = 30  # each at least halves the error
_UNMEASURED_LUCK = 0.5  # as if a model's samples were all one crux half of the time
_TRIES = 2_000  # simulated cruxes in each of them


@dataclass(frozen=True)
class Spread:
    """Of one window's gap, on one score."""

    deviation: float
    sizes: Floats  # a sample of the gaps, without their signs
    gap: float  # the mean gap between the models that it was measured on
    hit: float  # a window's oracle, averaged with weight on the high ones that make up a lead
    oracle: float = math.inf  # the mean oracle, which no gap can pass
    samples: float = 1  # that the models wrote in a window
    luck: float = _UNMEASURED_LUCK  # the part of the variance that more samples would average away

    def with_samples(self, samples: float) -> Self:
        lucky = self.luck * self.samples / samples
        ratio = 1 - self.luck + lucky
        return replace(
            self,
            deviation=self.deviation * ratio**0.5,
            sizes=self.sizes * ratio**0.5,
            hit=self.hit * ratio,
            samples=samples,
            luck=lucky / ratio,
        )

    def detectable(self, n: int, tests: int) -> float | None:
        """The gap that a study of so many windows and tests finds four times in five."""
        if n < MIN_WINDOWS:
            return None
        errors = float(ndtri(1 - ALPHA / 2 / tests) + ndtri(POWER))
        weightiest = float(np.quantile(self.sizes, 1 - 1 / n))  # which `paired_gap` allows for
        return self._gap_of(errors, n, UNSEEN_EVENTS * weightiest / n)

    def detectable_daily(self, n: int, models: int) -> float | None:
        """The same for a board's verdicts."""
        if n < MIN_WINDOWS:
            return None
        return self._gap_of(detectable_gap(n, math.sqrt(n), models).anytime, n)

    def _gap_of(self, errors: float, n: int, allowance: float = 0) -> float | None:
        """A wider lead comes from more of the rare large scores, so it widens its own error."""
        gap = 0.0
        for _ in range(_ROUNDS):
            variance = self.deviation**2 + max(0, gap - self.gap) * self.hit
            gap = errors * math.sqrt(variance / n) + allowance
        return self.possible(gap)

    def possible(self, gap: float) -> float | None:
        return gap if gap < self.oracle else None


@dataclass(frozen=True)
class Spreads:
    source: Literal["assumed", "prices", "models"]
    bits: Spread
    share: Spread
    skill_gaps: tuple[float, float] | None = None  # between SKILLS, in bits and as a share
    likeness_is_measured: bool = False

    def with_samples(self, each_model: Sequence[int]) -> Self:
        samples = harmonic_mean(each_model or [1])
        bits, share = (each.with_samples(samples) for each in (self.bits, self.share))
        return replace(self, bits=bits, share=share)


# The share's figures are what `measure` finds on the real prices of the ukraine-2026 tape.
ASSUMED = Spreads(
    "assumed",
    Spread(PAPER_SPREAD, sizes=np.array([0.5]), gap=0.004, hit=0.2),
    Spread(0.35, sizes=np.ones(1), gap=0.045, hit=1, oracle=1),
)


def measure(db: Database, models: Sequence[str]) -> Spreads:
    """From the models' scores if enough are final, or else from the windows' prices."""
    final = [each for each in windows.every(db) if each.status == "final" and not each.alternatives]
    scored = (WindowPrices(db, each, meta.clock(db)) for each in final[-_LATEST_WINDOWS:])
    hours = [kl for each in scored if len(kl := each.candidates().kl)]
    best = np.array([kl.max() for kl in hours])
    if len(hours) < MIN_WINDOWS or not best.any():
        return ASSUMED
    scale = float(best @ best / best.sum()), float(best.mean())
    bits, share = _simulated_gaps(hours)
    skill_gaps = float(bits.mean()), float(share.mean())
    cells = analysis.cells(db, "closed")
    for chosen in ([cell for cell in cells if cell.model in models], cells):
        if not (paired := _paired_gaps(chosen)):
            continue
        in_bits = _pooled([(gaps, events) for gaps, _, events in paired], *scale)
        in_shares = _pooled([(gaps, events) for _, gaps, events in paired], 1, 1)
        if in_bits.deviation:
            found = Spreads("models", in_bits, in_shares, skill_gaps)
            return _with_likeness(db, found, {cell.model for cell in chosen})
    return Spreads(
        "prices",
        Spread(float(bits.std()), np.abs(bits), skill_gaps[0], *scale),
        Spread(float(share.std()), np.abs(share), skill_gaps[1], 1, 1),
        skill_gaps,
    )


def _with_likeness(db: Database, spreads: Spreads, models: Collection[str]) -> Spreads:
    """Models with one sample are taken to vary within a window as those with several do."""
    alike = {name: each for name, each in likeness(db).items() if each.windows >= MIN_WINDOWS}
    if not (own := [alike[name] for name in models if name in alike]):
        return spreads
    samples = harmonic_mean([alike[name].samples if name in alike else 1 for name in models])

    def of(spread: Spread, within: float) -> Spread:
        luck = 2 * within / samples / spread.deviation**2 if spread.deviation else 0
        return replace(spread, samples=samples, luck=min(luck, 1))

    return replace(
        spreads,
        bits=of(spreads.bits, fmean(each.bits.within for each in own)),
        share=of(spreads.share, fmean(each.share.within for each in own)),
        likeness_is_measured=True,
    )


def _paired_gaps(cells: Sequence[Cell]) -> list[tuple[Floats, Floats, Ints]]:
    """The gaps in bits and in shares, and their events, for each pair with enough windows."""
    names = sorted({cell.model for cell in cells})
    if not names:
        return []
    table, found = tabulate(cells, names), []
    for a, b in combinations(range(len(names)), 2):
        shared = ~np.isnan(table.kl[a] + table.kl[b])
        if shared.sum() >= MIN_WINDOWS:
            bits, share = ((s[a] - s[b])[shared] for s in (table.audited_kl, table.audited_share))
            found.append((bits, share, table.windows.events[shared]))
    return found


def _pooled(pairs: Sequence[tuple[Floats, Ints]], hit: float, oracle: float) -> Spread:
    """Windows of one event that agree with each other count for less, as they do in the test."""
    variances = []
    for gaps, events in pairs:
        sums = np.bincount(events, gaps - gaps.mean())
        variances.append(max(gaps.var(ddof=1), sums @ sums / (len(gaps) - 1)))
    sizes = np.abs(np.concatenate([gaps for gaps, _ in pairs]))
    gap = float(np.mean([abs(gaps.mean()) for gaps, _ in pairs]))
    return Spread(math.sqrt(np.mean(variances)), sizes, gap, hit, oracle)


def _simulated_gaps(hours: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Between two models of SKILLS, which find the best hour now and then, and else any hour."""
    oracle = np.array([[kl.max()] for kl in hours])
    random = float(np.mean([kl.mean() for kl in hours]))
    rng, scores = np.random.default_rng(0), []
    for skill in SKILLS:
        hit_rate = (skill - 1) * random / max(float(oracle.mean()) - random, 1e-12)
        any_hour = np.array([rng.choice(kl, _TRIES) for kl in hours])
        scores.append(np.where(rng.random(any_hour.shape) < hit_rate, oracle, any_hour))
    shares = [oracle_share(each, oracle) for each in scores]
    return (scores[0] - scores[1]).ravel(), (shares[0] - shares[1]).ravel()
