"""A plan, and how it is put to a person."""

from msgspec import Struct

from cruxd.daemon.config.settings import BudgetSettings
from cruxd.daemon.services.budget import Estimate
from cruxd.offline.plan import Outlook, study_table
from cruxd.offline.power import SKILLS, Spreads
from cruxd.results.output.terminal import say, say_fields, say_mode, say_table
from cruxd.results.output.wording import counted, formatted, money, money_and_calls
from cruxd.scoring.means import MIN_SCORING_EVENTS, MIN_WINDOWS
from cruxd.state.meta import Mode
from cruxd.state.records.benchmark import Role
from cruxd.state.records.study import StudySettings
from cruxd.state.records.times import Instant, format_day

_LIMITS = {
    "budget": "the budget",
    "markets": "the supply of markets",
    "per_day": "windows.per_day",
}
_USEFUL_RATIO = 0.95  # of the detectable gap; the estimate is no finer than that
_SOURCES = {
    "assumed": f"by assumption; --db measures it from a run with {MIN_WINDOWS} final windows. "
    "The paper's first and fourth models are 0.004 bits apart",
    "prices": "between simulated models on this database's prices",
    "models": "between this database's models",
}


class Power(Struct, frozen=True):
    """The true gaps that the study finds four times in five. None means that no gap would do."""

    windows: int
    tests: int
    bits: float | None
    share: float | None


class MoreSamples(Struct, frozen=True):
    """The same plan within the same limits, if each of the study's models wrote so many."""

    samples: int
    dollars: float
    detectable: Power


class Plan(Struct, frozen=True, kw_only=True):
    mode: Mode
    now: Instant
    days: int
    outlook: Outlook
    opened_under_budget: int  # fewer if --budget set aside a [budget] that is tighter
    total: float | None
    rolling: BudgetSettings
    estimate: Estimate
    guessed: list[str]  # models whose usage has not been measured
    lacking: list[Role]
    void_share: float
    spreads: Spreads
    board_models: int
    power: Power
    terms: StudySettings | None
    more: MoreSamples | None = None

    def why_no_winner(self) -> str | None:
        if self.power.windows < MIN_WINDOWS:
            return f"Under {MIN_WINDOWS} final windows, no test can name a winner."
        if (events := self.outlook.opened_events) < MIN_SCORING_EVENTS:
            return (
                f"These windows are on {counted(events, 'event')}, and a study names no winner on "
                f"under {MIN_SCORING_EVENTS}, however long it runs. Admit more under [windows]."
            )
        return None

    def why_no_study(self) -> str:
        if self.lacking:
            return f"no {' and no '.join(self.lacking)} is configured, so no window would open yet"
        if unpriced := self.estimate.unpriced:
            return f"a study has a total, so set input_price and output_price for {unpriced[0]}"
        return "a study compares generators, so list at least two"


def print_plan(plan: Plan) -> None:
    say_mode(plan.mode)
    say(f"A new run of {counted(plan.days, 'day')} from {format_day(plan.now)}", "bold")
    _print_outlook(plan)
    _print_power(plan)
    if plan.terms and plan.more and not plan.why_no_winner():
        say(_samples_advice(plan, plan.terms, plan.more))
    say(
        "\nThis assumes today's markets throughout. New listings will add windows; the checks on "
        "news and price history will take some away.",
        "dim",
    )
    if not plan.terms:
        why = plan.why_no_study()
        say(f"{why[0].upper()}{why[1:]}.", "yellow")
        return
    if plan.opened_under_budget < plan.outlook.opened:
        held = counted(plan.opened_under_budget, "window")
        say(f"Remove dollars from [budget], which would hold the study to {held}.", "yellow")
    say("\nTo run it from today, put this in the configuration:\n")
    for line in study_table(plan.terms).splitlines():
        say(line)


def _print_outlook(plan: Plan) -> None:
    found, estimate, rolling = plan.outlook, plan.estimate, plan.rolling
    events, opened = counted(found.eligible_events, "event"), counted(found.opened, "window")
    cost = money_and_calls(found.cost, estimate.unpriced)
    parts = ", ".join(f"{name} {money(part.dollars)}" for name, part in estimate.parts.items())
    basis = "measured" if estimate.measured else "assumed"
    each = f"{money(estimate.total.dollars)} ({parts}), from {basis} numbers of calls and tokens"
    if estimate.measured and plan.guessed:
        each += f", but assumed ones for {', '.join(plan.guessed)}"
    limits = [f"{money(plan.total)} in all"] if plan.total is not None else []
    if rolling.dollars is not None:
        limits.append(f"{money(rolling.dollars)} in any {rolling.days} days")
    void = f"{plan.void_share:.0%} of them, as in this database" if plan.void_share else None
    last = f"the last after {counted(found.all_final_after_days, 'day')}"
    say_fields(
        (
            ("Eligible", f"{events}, with {counted(found.eligible_markets, 'market')}"),
            ("Budget", ", and ".join(limits)),
            ("Opened", f"{opened}, limited by {_LIMITS[found.limited_by]}"),
            ("Void", void),
            ("Final", f"{found.final:,} by the last day, and {last}"),
            ("Cost", "unknown until the models are configured" if plan.lacking else cost),
            ("One window", None if plan.lacking else each),
        )
    )


def _print_power(plan: Plan) -> None:
    power, spreads = plan.power, plan.spreads
    if why := plan.why_no_winner():
        say(f"\n{why}", "yellow")
        return
    n, models = power.windows, plan.board_models
    both = spreads.bits, spreads.share
    rows = {
        f"a sealed study of {counted(tests, 'test')}": [each.detectable(n, tests) for each in both]
        for tests in (power.tests, 1)
    }
    rows[f"a board of {models}, watched daily"] = [
        each.detectable_daily(n, models) for each in both
    ]
    lines = [
        (name, formatted(bits, ".2g", "none"), formatted(share, ".1%", "none"))
        for name, (bits, share) in rows.items()
    ]
    windows = counted(power.windows, "final window")
    say(f"\nThe gap between two models that {windows} would find four times in five", "bold")
    say_table(("found by", "in bits", "as a share"), lines)
    say(
        f"One window's gap varies by {spreads.bits.deviation:.2g} bits, or a share of "
        f"{spreads.share.deviation:.0%}, {_SOURCES[spreads.source]}.",
        "dim",
    )
    if spreads.skill_gaps:
        say(
            f"On these prices, models at {SKILLS[0]:g} and {SKILLS[1]:g} times random are "
            f"{spreads.skill_gaps[0]:.2g} bits apart, or a share of {spreads.skill_gaps[1]:.1%}.",
            "dim",
        )


def _samples_advice(plan: Plan, terms: StudySettings, more: MoreSamples) -> str:
    now, then = (getattr(power, terms.score) for power in (plan.power, more.detectable))
    helps = then is not None and (now is None or then < _USEFUL_RATIO * now)
    gap = f"{then:.2g} bits" if then and terms.score == "bits" else formatted(then, ".1%", "no gap")
    basis = "samples are as alike as in this database"
    if not plan.spreads.likeness_is_measured:
        basis = "a model's samples are all one crux half of the time"
    return (
        f"More samples would {'help' if helps else 'not help much'}: "
        f"with samples = {more.samples}, "
        f"{counted(more.detectable.windows, 'final window')} would cost {money(more.dollars)} and "
        f"find {gap}, if {basis}."
    )
