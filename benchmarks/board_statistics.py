"""Coverage, false winners and power, for simulated models on real prices.

python -m benchmarks.board_statistics FILE [SECTION...]

FILE is the database of a replayed tape, or daily prices (.csv.gz), of which the odd markets are
used. Constants may be tuned on the even ones only: name `tuning` among the sections to use those.
"""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, combinations, permutations
from pathlib import Path

import numpy as np

from benchmarks.statistics_pool import (
    FLAT,
    SCORES,
    YEAR,
    Draw,
    Sampler,
    read_daily_pool,
    read_pool,
    skill_free,
)
from benchmarks.statistics_watch import (
    first,
    first_pair_win,
    first_timing_win,
    head,
    t_test_wins,
)
from cruxd.scoring.contests import SHARE_TIMING_MARGIN, TIMING_MARGIN, Entrant, contest, judge_board
from cruxd.scoring.correlation import spearman
from cruxd.scoring.evidence import ALPHA, detectable_gap, pair_threshold
from cruxd.scoring.fixed_effects import adjusted_scores
from cruxd.scoring.means import best_five_share, clustered_interval, scoring_part, share_interval
from cruxd.scoring.monte_carlo import estimator_study
from cruxd.scoring.paired import PairedGap, paired_gap
from cruxd.scoring.shares import oracle_share
from cruxd.scoring.t_test import t_interval
from cruxd.scoring.voi import Floats

SAMPLES = 1000  # for each row on one look
YEARS = 400  # for each row on false winners between models
FEWER_YEARS = 200  # for the other rows
_POWER = 0.8


def coverage(sampler: Sampler) -> None:
    designs = [("event", sampler.whole_events, n) for n in (100, 300, 1000)]
    designs += [("window", sampler.single_windows, 100), ("25 events", sampler.few_events, 1000)]
    methods = {
        "bits: t": lambda values, _: t_interval(values),
        "bits: clustered, at a flat 2.5": lambda values, events: clustered_interval(
            values, events, 2.5 * np.sqrt(scoring_part(values))
        ),
        "bits: clustered": clustered_interval,
        "share: t": lambda values, _: t_interval(values),
        "share: clustered": share_interval,
    }
    heading("Model", "Drawn by", "n", *methods, "Width over t's: bits", "share", "Too few")
    for name, multiple, resolved in (("random", 1, 1), ("skilled", 2, 1), ("70% zeros", 1, 0.3)):
        hit_rate = sampler.hit_rate(multiple)
        expected = resolved * (sampler.random * (1 - hit_rate) + sampler.oracle * hit_rate)
        truths = np.repeat([expected.mean(), oracle_share(expected, sampler.oracle).mean()], [3, 2])
        for unit, sample, n in designs:
            found = []
            for _ in range(SAMPLES):
                draw = sample(n)
                kl = draw.skilled(hit_rate).scores * draw.chance(resolved)
                scores = {"bits": kl, "share": oracle_share(kl, draw.windows.oracle_kl)}
                intervals = [
                    method(scores[key.partition(":")[0]], draw.windows.events)
                    for key, method in methods.items()
                ]
                if all(intervals):
                    found.append(intervals)
            few = f"{1 - len(found) / SAMPLES:.0%}"
            if len(found) < 100:
                row(name, unit, n, *[""] * (len(methods) + 2), few)
                continue
            lows, highs = np.moveaxis(found, 2, 0)
            covered = ((lows <= truths) & (truths <= highs)).mean(axis=0)
            widths = np.median(highs - lows, axis=0)
            ratios = f"{widths[2] / widths[0]:.1f}", f"{widths[4] / widths[3]:.1f}"
            row(name, unit, n, *_percent(covered), *ratios, few)


def _equal_models(sampler: Sampler) -> dict[str, Callable[[Draw], Sequence[Entrant]]]:
    """Those that are equal on both scores."""
    hit_rate = sampler.hit_rate(2)

    def specialists(draw: Draw) -> Sequence[Entrant]:
        suits = sampler.rng.integers(2, size=draw.windows.events.max() + 1)[draw.windows.events]
        return [draw.skilled(2 * hit_rate * side) for side in (suits, 1 - suits)]

    return {
        "equally skilled": lambda d: [d.skilled(hit_rate), d.skilled(hit_rate)],
        "skilled, 1 sample and 3": lambda d: [d.skilled(hit_rate), d.sampled(hit_rate, 3)],
        "random timing, 1 sample and 5": lambda d: [d.skilled(0), d.sampled(0, 5)],
        "random timing, and all or nothing": lambda d: [d.skilled(0), d.all_or_nothing()],
        "each skilled on a random half of the events": specialists,
    }


def fixed_tests(sampler: Sampler) -> None:
    """False winners at one look, without the allowance for an unseen event and with it."""
    heading("Equal models", "n", *(f"{s}: {test}" for s in SCORES for test in ("t", "compare")))
    for name, board in _equal_models(sampler).items():
        for n in (100, 1000):
            wrong = []
            for _ in range(SAMPLES):
                draw = sampler.whole_events(n)
                entrants = board(draw)
                for score in SCORES:
                    ours, theirs = draw.scored(score, *entrants)[1]
                    gaps, events = ours.scores - theirs.scores, draw.windows.events
                    plain = _is_found(paired_gap(gaps, events, unseen=0))
                    wrong.append((plain, plain and _is_found(paired_gap(gaps, events))))
            row(name, n, *_percent(np.reshape(wrong, (SAMPLES, -1)).mean(axis=0)))


def false_winners(sampler: Sampler) -> None:
    hit_rate = sampler.hit_rate(2)
    room, quiet = sampler.oracle - sampler.random, sampler.oracle < np.median(sampler.oracle)

    def quiet_and_lively(draw: Draw) -> Sequence[Entrant]:
        """Equal in bits only, since the first leads in many more windows."""
        rates = 0.3 * quiet, 0.3 * ~quiet * room[quiet].sum() / room[~quiet].sum()
        return [draw.skilled(rate[draw.rows]) for rate in rates]

    boards = _equal_models(sampler) | {
        "skilled on quiet and on lively windows": quiet_and_lively,
        "each settled by one instant a month": lambda d: [d.one_story(), d.one_story()],
        "eight, equally skilled": lambda d: [d.skilled(hit_rate) for _ in range(8)],
    }
    heading("Equal models", "Daily t-test", "Verdict: bits", "Verdict: share")
    for name, board in boards.items():
        wrong = []
        for _ in range(YEARS):
            entrants = board(draw := sampler.year())
            found = [
                any(t_test_wins(draw, a.scores - b.scores) for a, b in combinations(entrants, 2))
            ]
            for score in SCORES[:1] if board is quiet_and_lively else SCORES:
                seen, scored = draw.scored(score, *entrants)
                threshold, pairs = pair_threshold(len(scored)), permutations(scored, 2)
                found.append(any(first_pair_win(seen, a, b, threshold) for a, b in pairs))
            wrong.append(found)
        row(name, *_percent(np.mean(wrong, axis=0)))


def without_skill(sampler: Sampler) -> None:
    """Years in which a lone model beats timing. An unrelated year is where wins come soonest."""
    tried = ("bits", TIMING_MARGIN), ("share", TIMING_MARGIN), ("share", SHARE_TIMING_MARGIN)
    years = {"real calendar": sampler.year, "unrelated": sampler.unrelated_year}
    strategies = skill_free(sampler) | {
        f"skill worth {multiple} times random": partial(
            Draw.skilled, hit_rate=sampler.hit_rate(multiple)
        )
        for multiple in (1.5, 2)
    }
    columns = (f"{year}: {score} at {margin}" for year in years for score, margin in tried)
    heading("Strategy", "Times random: bits", "share", *columns)
    draws = [[year() for year in years.values()] for _ in range(FEWER_YEARS // 2)]
    for name, strategy in strategies.items():
        ratios, wins = [], []
        for draw in chain.from_iterable(draws):
            entrant = strategy(draw)
            for score, margin in tried:
                seen, (scored,) = draw.scored(score, entrant)
                wins.append(first_timing_win(seen, scored, 1 / ALPHA, margin) is not None)
                ratios.append(scored.scores.mean() / seen.windows.random_kl.mean())
        times = np.reshape(ratios, (-1, len(tried))).mean(axis=0)[:2]
        shares = np.reshape(wins, (len(draws), -1)).mean(axis=0)
        row(name, *(f"{each:.2f}" for each in times), *(f"{share:.0%}" for share in shares))


def windows_needed(sampler: Sampler) -> None:
    """To tell a model at twice random from one at 1.3 times, four times in five."""
    rates = sampler.hit_rate(2), sampler.hit_rate(1.3)
    heading("Test", "Score", "Samples", "Coinciding", "Windows")
    for score, longest in zip(SCORES, (8 * YEAR, 2 * YEAR), strict=True):
        waits = []
        for _ in range(FEWER_YEARS):
            draw = sampler.unrelated_year(longest)
            seen, (ours, theirs) = draw.scored(score, *map(draw.skilled, rates))
            waits.append(first_pair_win(seen, ours, theirs, pair_threshold(2)) or np.inf)
        row("the board, daily", score, 1, "", f"{np.quantile(waits, _POWER, method='higher'):,.0f}")
    for score, samples, coincide in (
        *(("bits", 1, 0.0), ("bits", 3, 0.0), ("share", 1, 0.0)),
        *(("share", 3, coincide) for coincide in (0.0, 0.5, 0.8)),
    ):
        gaps = partial(_gaps, score=score, rates=rates, samples=samples, coincide=coincide)
        row("compare, once", score, samples, f"{coincide:.0%}", f"{_needed(sampler, gaps):,.0f}")


def _gaps(draw: Draw, score: str, rates: Sequence[float], samples: int, coincide: float) -> Floats:
    ours, theirs = draw.scored(score, *(draw.sampled(rate, samples, coincide) for rate in rates))[1]
    return ours.scores - theirs.scores


def _needed(sampler: Sampler, gaps_in: Callable[[Draw], Floats]) -> float:
    """Measures the power at sizes around the normal approximation's, and reads between them."""
    large = gaps_in(sampler.single_windows(200_000))
    guess = (detectable_gap(1, float(large.std())).one_look / large.mean()) ** 2
    sizes, found = (guess * np.array([0.8, 1.05, 1.35, 1.8])).astype(int), []
    for _ in range(SAMPLES):
        gaps = gaps_in(draw := sampler.whole_events(sizes[-1]))
        tests = (paired_gap(gaps[:n], draw.windows.events[:n]) for n in sizes)
        found.append([_is_found(test) and (test.gap or 0) > 0 for test in tests])
    return float(np.interp(_POWER, np.mean(found, axis=0), sizes, left=np.nan, right=np.nan))


def _is_found(test: PairedGap) -> bool:
    return test.p_value is not None and test.p_value < ALPHA


def _percent(shares: Iterable[float]) -> list[str]:
    return [f"{share:.1%}" for share in shares]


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
        spread = np.std((ours - theirs) / np.maximum(draw.windows.oracle_kl, FLAT))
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
    *(late_joiners, spreads, speed, fixed_tests, windows_needed),
)


def main(path: Path, wanted: Sequence[str]) -> None:
    daily = path.name.endswith(".csv.gz")
    pool = read_daily_pool(path, half=int("tuning" not in wanted)) if daily else read_pool(path)
    whole = Sampler(pool, np.random.default_rng(0))
    print(f"{len(pool.kl)} final windows on {len(whole.sizes)} events")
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
