"""The second half of `cruxd explain`: the prices behind a score, and its arithmetic."""

import math

from cruxd.results.output.terminal import say, say_fields, say_heading, say_table
from cruxd.results.output.wording import counted, figure
from cruxd.results.window_scores import WindowPrices, compute
from cruxd.scoring.categorical import JointBeliefs
from cruxd.state import activity, scores
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Window
from cruxd.state.records.times import HOUR, Instant, format_time
from cruxd.state.scores import Baselines, CruxScore


def explain_score(
    db: Database, window: Window, crux: StoredCrux, resolved_at: Instant | None
) -> None:
    """Worked out afresh from the stored hours, and compared with the stored score."""
    scored_at = scores.scored_at(db, window.id)
    if crux.status == "resolved" and resolved_at is not None:
        score = compute(db, window, scored_at)[1][crux.id]
        assert score.pivot is not None
        say_heading(f"Prices, as of {format_time(scored_at)}")
        say(f"The pivot is {format_time(score.pivot)}, the last whole hour before the resolution.")
        prices = WindowPrices(db, window, scored_at)
        if prices.joint:
            _say_outcomes(prices, prices.joint, score.pivot, score.kl)
        else:
            _say_hours(db, prices, score.pivot)
            _say_arithmetic(prices, score, score.pivot)
        _say_if_stale(window, score, scores.of_window(db, window.id).get(crux.id, CruxScore()))
    _say_baselines(scores.baselines(db, window.id))


def _say_hours(db: Database, prices: WindowPrices, pivot: Instant) -> None:
    series, rules = prices.series, prices.rules
    first, last = pivot - (rules.average_hours - 1) * HOUR, pivot + rules.average_hours * HOUR
    sources = activity.bar_sources(db, prices.window.market_id, first, last)
    say(
        "trusted = weight * price + (1 - weight) * the hour before's, where weight = "
        f"min(1, volume within {rules.volume_hours} hours / {rules.trusted_volume:,g}).",
        "dim",
    )
    rows = []
    for index in range(
        max(series.index(first), 0), min(series.index(last) + 1, len(series.prices))
    ):
        hour = series.hour(index)
        near = series.volumes[max(index - rules.volume_hours, 0) : index + rules.volume_hours + 1]
        side = "prior" if hour <= pivot else "posterior"
        traded = figure(series.prices[index]), figure(series.volumes[index], 2)
        weight = figure(min(1, sum(near) / rules.trusted_volume), 3)
        trusted = figure(float(prices.beliefs.trusted[index]), 6)
        rows.append((format_time(hour), side, sources.get(hour, "blind"), *traded, weight, trusted))
    say_table(("hour", "mean", "source", "price", "volume", "weight", "trusted"), rows, left=3)


def _say_arithmetic(prices: WindowPrices, score: CruxScore, pivot: Instant) -> None:
    rules, series = prices.rules, prices.series
    say_heading("Score")
    if score.prior is None:
        say(f"Fewer than {rules.average_hours} hours have a price up to the pivot, so it scores 0.")
        return
    if score.posterior is None:
        say("No price is known after the pivot, so it scores 0 until there is one.")
        return
    after = min(len(series.prices) - 1 - series.index(pivot), rules.average_hours)
    basis = f"the mean of the {counted(after, 'hour')} after it"
    if after < rules.average_hours:
        basis = f"{basis} so far" if after else "the latest quote, with no hour after it yet"
    p, q = (min(max(each, rules.clip), 1 - rules.clip) for each in (score.prior, score.posterior))
    yes, no = q * math.log2(q / p), (1 - q) * math.log2((1 - q) / (1 - p))
    say_fields(
        [
            ("prior p", f"{p:.6f}, the mean of the {rules.average_hours} hours up to the pivot"),
            ("posterior q", f"{q:.6f}, {basis}"),
            (
                "KL(q || p)",
                "q log2(q / p) + (1 - q) log2((1 - q) / (1 - p))\n"
                f"= {yes:.6f} {'-' if no < 0 else '+'} {abs(no):.6f}\n= {score.kl:.6f} bits",
            ),
        ]
    )


def _say_outcomes(prices: WindowPrices, joint: JointBeliefs, pivot: Instant, kl: float) -> None:
    means = joint.distributions(prices.series.index(pivot), prices.quotes)
    if means is None:
        say("Some outcome lacks a prior or a posterior, so it scores 0.")
        return
    say("Each outcome's mean trusted price, scaled to sum to 1; the prices view has the hours.")
    say_table(
        ("outcome", "market", "prior p", "posterior q", "q log2(q / p)"),
        (
            (each.label, each.market_id, figure(p, 6), figure(q, 6), f"{q * math.log2(q / p):.6f}")
            for each, p, q in zip(prices.window.alternatives, *means, strict=True)
        ),
        left=2,
    )
    say(f"KL(q || p) is the sum of the last column: {kl:.6f} bits.")


def _say_if_stale(window: Window, fresh: CruxScore, stored: CruxScore) -> None:
    if math.isclose(fresh.kl, stored.kl, abs_tol=1e-9):
        return
    if window.status == "final":
        say(f"The stored score is {stored.kl:.6f}, which is not this; run `cruxd check`.", "red")
    else:
        say(f"The stored score, {stored.kl:.6f}, was worked out before the latest prices came.")


def _say_baselines(baselines: Baselines) -> None:
    if baselines.oracle_pivot is None:
        say("\nThere are no baselines, since no hour of the window has both means.")
        return
    say_heading(f"Baselines, over {counted(baselines.hours, 'candidate hour')}")
    best, deadline = format_time(baselines.oracle_pivot), baselines.deadline_kl
    say_fields(
        [
            ("random", f"{figure(baselines.random_kl, 6)}, the mean over them"),
            ("oracle", f"{figure(baselines.oracle_kl, 6)}, the best, with its pivot at {best}"),
            ("deadline", None if deadline is None else f"{deadline:.6f}, a No at the window's end"),
        ]
    )
