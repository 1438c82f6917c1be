"""Coverage, false winners and power, for simulated models on the windows of a replayed tape.

cruxd replay TAPE --db FILE; python -m benchmarks.board_statistics FILE [SECTION...]
"""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.statistics_pool import YEAR, Draw, Sampler, read_pool, skill_free
from benchmarks.statistics_watch import (
    bet_wins,
    first,
    first_pair_win,
    first_timing_win,
    head,
    t_test_wins,
)
from cruxd.scoring.contests import Entrant, contest, judge_board
from cruxd.scoring.correlation import spearman
from cruxd.scoring.evidence import ALPHA, detectable_gap, pair_threshold
from cruxd.scoring.fixed_effects import adjusted_scores
from cruxd.scoring.means import best_five_share, clustered_interval
from cruxd.scoring.monte_carlo import estimator_study
from cruxd.scoring.t_test import t_interval

SAMPLES = 4000  # for each row on coverage
YEARS = 1000  # for each row on false winners between models
FEWER_YEARS = 200  # for the other rows
_STRONGEST = (
    "the first hour that passes the audit",
    "the best weekday",
    "the best hour of the week",
    "the best delay after the opening",
)


def coverage(sampler: Sampler) -> None:
    designs = {
        "window": sampler.single_windows,
        "event": sampler.whole_events,
        "25 events": sampler.few_events,
    }
    heading("Model", "Drawn by", "n", "t covers", "Clustered covers", "Width over t's", "Too few")
    for name, multiple, resolved in (("random", 1, 1), ("skilled", 2, 1), ("70% zeros", 1, 0.3)):
        truth = multiple * resolved * sampler.random.mean()
        for unit, sample in designs.items():
            for n in (60, 100, 293, 1000):
                plain, clustered = [], []
                for _ in range(SAMPLES):
                    draw = sample(n)
                    kl = draw.skilled(sampler.hit_rate(multiple)).scores * draw.chance(resolved)
                    if interval := clustered_interval(kl, draw.windows.events):
                        clustered.append(interval)
                        plain.append(t_interval(kl))
                few = f"{1 - len(clustered) / SAMPLES:.0%}"
                if len(clustered) < 100:
                    row(name, unit, n, "", "", "", few)
                    continue
                both = np.array([plain, clustered])
                covered = ((both[..., 0] <= truth) & (truth <= both[..., 1])).mean(axis=1)
                widths = np.median(both[..., 1] - both[..., 0], axis=1)
                shares = (f"{share:.1%}" for share in covered)
                row(name, unit, n, *shares, f"{widths[1] / widths[0]:.1f}", few)


def false_winners(sampler: Sampler) -> None:
    hit_rate = sampler.hit_rate(2)

    def specialists(draw: Draw) -> Sequence[Entrant]:
        suits = sampler.rng.integers(2, size=draw.windows.events.max() + 1)[draw.windows.events]
        return [draw.skilled(2 * hit_rate * side) for side in (suits, 1 - suits)]

    publisher, quiet = sampler.oracle - sampler.random, sampler.oracle < np.median(sampler.oracle)

    def quiet_and_lively(draw: Draw) -> Sequence[Entrant]:
        """Equal in bits, though the first leads in many more windows."""
        rates = 0.3 * quiet, 0.3 * ~quiet * publisher[quiet].sum() / publisher[~quiet].sum()
        return [draw.skilled(rate[draw.rows]) for rate in rates]

    boards: dict[str, Callable[[Draw], Sequence[Entrant]]] = {
        "two, with random timing": lambda d: [d.skilled(0), d.skilled(0)],
        "two, equally skilled": lambda d: [d.skilled(hit_rate), d.skilled(hit_rate)],
        "random timing, and all or nothing": lambda d: [d.skilled(0), d.all_or_nothing()],
        "two, each skilled on a random half of the events": specialists,
        "two, skilled on quiet and on lively windows": quiet_and_lively,
        "two, each settled by one instant a month": lambda d: [d.one_story(), d.one_story()],
        "eight, equally skilled": lambda d: [d.skilled(hit_rate) for _ in range(8)],
    }
    heading("Equal models", "Daily t-test", "The bet alone", "Verdict")
    for name, board in boards.items():
        wrong = []
        for _ in range(YEARS):
            draw = sampler.year()
            windows, entrants = draw.windows, board(draw)
            threshold, pairs = pair_threshold(len(entrants)), list(permutations(entrants, 2))
            gaps = [a.scores - b.scores for a, b in pairs]
            tested = any(t_test_wins(draw, gap) for gap in gaps)
            bet = any(len(bet_wins(draw, gap / windows.oracle_kl, threshold)) for gap in gaps)
            verdict = bet and any(first_pair_win(draw, a, b, threshold) for a, b in pairs)
            wrong.append((tested, bet, verdict))
        row(name, *(f"{share:.1%}" for share in np.mean(wrong, axis=0)))


def without_skill(sampler: Sampler) -> None:
    heading("Strategy", "kl / random_kl", "Bet on that ratio", "Verdict", "Verdict, unrelated")
    for name, strategy in skill_free(sampler).items():
        results = []
        for _ in range(FEWER_YEARS):
            draw, unrelated = sampler.year(), sampler.unrelated_year()
            ratios = strategy(draw).scores / draw.windows.random_kl
            # A fifth of each stake, since a ratio ranges further than a lead.
            naive = len(bet_wins(draw, (ratios - 1) / 5, 1 / ALPHA)) > 0
            wins = (first_timing_win(d, strategy(d), 1 / ALPHA) for d in (draw, unrelated))
            results.append((ratios.mean(), naive, *(win is not None for win in wins)))
        ratio, *shares = np.mean(results, axis=0)
        row(name, f"{ratio:.2f}", *(f"{share:.1%}" for share in shares))


def margins(sampler: Sampler) -> None:
    """What the margin over random timing keeps out and what it costs, where wins come soonest."""
    tried = 1, 1.25, 1.5
    heading("Wins against timing, with a margin of", *map(str, tried))
    strategies = {name: each for name, each in skill_free(sampler).items() if name in _STRONGEST}
    for multiple in (1.5, 2):
        hit_rate = sampler.hit_rate(multiple)
        strategies[f"skill worth {multiple} times random"] = partial(
            Draw.skilled, hit_rate=hit_rate
        )
    for name, strategy in strategies.items():
        wins = []
        for _ in range(FEWER_YEARS // 2):
            entrant = strategy(draw := sampler.unrelated_year())
            wins.append([bool(first_timing_win(draw, entrant, 1 / ALPHA, m)) for m in tried])
        row(name, *(f"{share:.0%}" for share in np.mean(wins, axis=0)))


def power(sampler: Sampler) -> None:
    heading("Year", "Times random", "Against timing, 8 models", "Pair, 2 models", "Pair, 8 models")
    for name, year in (("real calendar", sampler.year), ("unrelated", sampler.unrelated_year)):
        for multiple in (1.25, 1.5, 2, 3):
            waits = []
            for _ in range(FEWER_YEARS):
                draw = year()
                ours, theirs = draw.skilled(sampler.hit_rate(multiple)), draw.skilled(0)
                wins = [first_timing_win(draw, ours, 8 / ALPHA)]
                wins += [first_pair_win(draw, ours, theirs, pair_threshold(m)) for m in (2, 8)]
                waits.append([win or np.inf for win in wins])
            row(name, multiple, *(_wins_and_wait(column) for column in np.array(waits).T))


def forecasts(sampler: Sampler) -> None:
    heading("Times random", "Forecast at 300 windows: quartiles", "First win: quartiles")
    for multiple in (1.5, 2):
        totals = []
        for _ in range(FEWER_YEARS):
            draw = sampler.year()
            ours, theirs = draw.skilled(sampler.hit_rate(multiple)), draw.skilled(0)
            threshold = pair_threshold(8)
            early = contest(
                head(draw.windows, 300), first(ours, 300), first(theirs, 300), threshold
            )
            more = np.inf if early is None or early.more_windows is None else early.more_windows
            win = first_pair_win(draw, ours, theirs, threshold)
            totals.append((300 + more, win or np.inf))
        quartiles = np.quantile(totals, [0.25, 0.5, 0.75], axis=0, method="lower").T
        row(multiple, *(", ".join(f"{n:.0f}" for n in column) for column in quartiles))

    heading("n", "Models", "Detectable gap, in bits", "Found by then")
    for n, models in ((1000, 2), (1000, 8), (YEAR, 2), (YEAR, 8)):
        large, gap, hit_rate = sampler.single_windows(200_000), 0.0, 0.0
        for _ in range(8):  # the spread depends on the gap, so settle the two together
            spread = float(np.std(large.skilled(hit_rate).scores - large.skilled(0).scores))
            gap = detectable_gap(n, spread, models).anytime
            hit_rate = sampler.hit_rate(1 + gap / sampler.random.mean())
        found = [
            first_pair_win(d, d.skilled(hit_rate), d.skilled(0), pair_threshold(models))
            for d in (sampler.year(n) for _ in range(FEWER_YEARS))
        ]
        row(n, models, f"{gap:.5f}", f"{np.mean([win is not None for win in found]):.0%}")


def late_joiners(sampler: Sampler) -> None:
    """Eight models of rising skill join in turn, and each stays for three tenths of the year."""
    heading("Later windows are", "Plain mean", "Fixed effects")
    multiples, stay = np.linspace(1, 3, 8), 3 * YEAR // 10
    for name, trend in (("alike", 0), ("quieter", -1), ("livelier", 1)):
        agreement = []
        for _ in range(FEWER_YEARS):
            rows = sampler.single_windows(YEAR).rows
            liveliness = sampler.random[rows].argsort().argsort() / YEAR
            rows = rows[np.argsort(trend * liveliness + sampler.rng.normal(0, 0.5, YEAR))]
            draw, table = sampler.draw(rows, np.arange(YEAR)), np.full((8, YEAR), np.nan)
            for model, multiple in enumerate(multiples):
                span = slice(model * YEAR // 10, model * YEAR // 10 + stay)
                table[model, span] = draw.skilled(sampler.hit_rate(multiple)).scores[span]
            estimates = (
                np.nanmean(table, axis=1),
                np.array([a.score for a in adjusted_scores(table)]),
            )
            agreement.append([c.r for each in estimates if (c := spearman(each, multiples))])
        row(name, *(f"{r:.2f}" for r in np.mean(agreement, axis=0)))


def spreads(sampler: Sampler) -> None:
    heading("Times random", "Spread of a lead", "Best five of 100", "Best five of 1,000")
    for multiple in (1, 2):
        hit_rate, draw = sampler.hit_rate(multiple), sampler.single_windows(200_000)
        ours, theirs = draw.skilled(hit_rate).scores, draw.skilled(hit_rate).scores
        shares = (
            np.median([best_five_share(part) or 0 for part in ours.reshape(-1, n)])
            for n in (100, 1000)
        )
        spread = np.std((ours - theirs) / draw.windows.oracle_kl)
        row(multiple, f"{spread:.2f}", *(f"{share:.0%}" for share in shares))


def speed(sampler: Sampler) -> None:
    heading("Windows, for 8 models", "CPU seconds")
    for n in (YEAR, 10 * YEAR):
        draw = sampler.year(n)
        entrants = [draw.skilled(0.01 * model) for model in range(8)]
        started = time.process_time()
        judge_board(draw.windows, entrants)
        adjusted_scores([entrant.scores for entrant in entrants])
        for entrant in entrants:
            clustered_interval(entrant.scores, draw.windows.events)
            best_five_share(entrant.scores)
        row(n, f"{time.process_time() - started:.2f}")


def estimators() -> None:
    heading("Cells", "KL wins, seed 0", "Seeds 0-19", "Median ratio", "Geometric mean")
    studies = [estimator_study(seed) for seed in range(20)]
    for tallies in ([study.defined for study in studies], [study.interior for study in studies]):
        wins, one = [tally.kl_wins for tally in tallies], tallies[0]
        ratios = f"{one.median_ratio:.3f}", f"{one.geometric_mean_ratio:.3f}"
        row(one.cells, one.kl_wins, f"{min(wins)}-{max(wins)}", *ratios)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _wins_and_wait(waits: Sequence[float]) -> str:
    median = np.quantile(waits, 0.5, method="lower")
    return f"{np.isfinite(waits).mean():.0%}" + (f" ({median:,.0f})" if median < np.inf else "")


# A section's seed is its place here.
SECTIONS = (
    *(coverage, false_winners, without_skill, power, forecasts),
    *(late_joiners, spreads, speed, margins),
)


def main(database: Path, wanted: Sequence[str]) -> None:
    pool = read_pool(database)
    whole = Sampler(pool, np.random.default_rng(0))
    print(f"{len(pool.kl)} final windows on {len(whole.members)} events")
    print(f"mean random_kl {whole.random.mean():.5f}, oracle_kl {whole.oracle.mean():.5f}")
    for seed, section in enumerate(SECTIONS):
        if section.__name__ in wanted or not wanted:
            started = time.process_time()
            section(Sampler(pool, np.random.default_rng(seed)))
            print(f"{section.__name__}: {time.process_time() - started:.0f} CPU seconds")
    if "estimators" in wanted or not wanted:
        estimators()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
