"""`cruxd forecasts`: how the forecasts have done, or what they would cost."""

import json
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import click
from msgspec import to_builtins
from msgspec.structs import replace

from cruxd.cli.commands.analyse import open_study
from cruxd.cli.options import config_option, db_option, json_option
from cruxd.cli.scope_options import citing_options
from cruxd.results.analysis.catalogue import run
from cruxd.results.output import table_formats
from cruxd.results.output.terminal import counted, say, say_fields, say_mode, say_table
from cruxd.results.snapshot import Scope, cited
from cruxd.state import meta, spending
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.errors import UserError
from cruxd.state.spending import Cost


@click.command()
@db_option
@config_option
@citing_options
@json_option
@click.option("--dry-run", is_flag=True, help="State the calls and cost of [forecasts] instead.")
def forecasts(
    db: Path | None, config: Path | None, scope: Scope, as_json: bool, dry_run: bool
) -> None:
    """Score the forecasts, or foresee their cost."""
    if dry_run:
        if scope:
            raise UserError("--dry-run looks ahead; leave out --from, --to and --as-of")
        _dry_run(db, config, as_json)
        return
    with open_study(db, config, None, None, scope) as study:
        section = run("forecasts", study)
        if as_json:
            print(json.dumps(study.about() | table_formats.as_data(section), indent=2))
            return
        say_mode(meta.mode(study.db))
        table_formats.print_section(section)
        for note in cited(study.db, scope).notes:
            table_formats.print_prose(note, "dim")


def print_briers(db: Database) -> None:
    """One line for each forecaster that has been scored."""
    from cruxd.results.analysis.forecast_figures import Results
    from cruxd.results.analysis.forecasts import MODE_NAMES  # slow to import

    scored = (row for row in Results(db).modes() if row["n"])
    for (name, n), rows in groupby(scored, itemgetter("forecaster", "n")):
        scores = (f"{MODE_NAMES[r['forecast_mode']].strip('()')} {r['brier']:.3f}" for r in rows)
        table_formats.print_prose(
            f"Brier scores of {name} on {counted(n, 'resolved window')}: {', '.join(scores)}. "
            "`cruxd forecasts` has the rest."
        )


def _dry_run(db: Path | None, path: Path | None, as_json: bool) -> None:
    """Without a [forecasts] table, it states what an empty one would cost."""
    from cruxd.daemon.config.forecasts import ForecastSettings
    from cruxd.daemon.config.load import find_config, load_config
    from cruxd.daemon.services import budget  # these are slow to import
    from cruxd.daemon.services.roster import Roster

    written = load_config(find_config(path))
    config = replace(written, forecasts=written.forecasts or ForecastSettings())
    if not config.forecasters():
        raise UserError('no model would make the forecasts; add "forecaster" to the roles of one')
    roster, measured, mode = Roster(config, needs_keys=False), {}, None
    if db:
        with open_for_reading(db) as database:
            measured = spending.measured_usage(database, budget.MEASURED_OVER_WINDOWS)
            mode = meta.mode(database)
    lines = [
        {"forecaster": work.model, "forecast_mode": work.mode, "forecasts": work.count}
        | to_builtins(budget.priced(config, roster, measured, [work]).total)
        for work in budget.forecast_work(config)
    ]
    estimate = budget.priced(config, roster, measured, budget.forecast_work(config))
    for line in lines:
        if line["forecaster"] in estimate.unpriced:
            line["dollars"] = None
    per_day = config.windows.per_day
    daily = None if per_day == "all" else estimate.total * per_day
    is_measured = any(line["forecast_mode"] in measured for line in lines)
    if as_json:
        report = {
            "mode": mode,
            "enabled": written.forecasts is not None,
            "lines": lines,
            "window_cost": estimate.total,
            "day_cost": daily,
            "cost_is_measured": is_measured,
            "unpriced_models": estimate.unpriced,
        }
        print(json.dumps(to_builtins(report), indent=2))
        return
    say_mode(mode or "live")
    say(f"The forecasts of one window of {counted(config.windows.days, 'day')}", "bold")
    say_table(
        ("forecaster", "mode", "forecasts", "calls", "cost"),
        (
            (
                name,
                kind,
                count,
                f"{calls:,.0f}",
                "unknown" if dollars is None else f"${dollars:.4f}",
            )
            for name, kind, count, dollars, calls in (line.values() for line in lines)
        ),
        left=2,
    )
    say()
    say_fields(
        (
            ("One window", _amount(estimate.total, estimate.unpriced)),
            ("One day", daily and f"{_amount(daily, estimate.unpriced)}, at {per_day} a day"),
        )
    )
    basis = "measured" if is_measured else "assumed"
    say(f"From {basis} numbers of calls and tokens. Nothing was asked.", "dim")
    if written.forecasts is None:
        say("Forecasts are off. To turn them on, add a [forecasts] table.", "yellow")


def _amount(cost: Cost, unpriced: list[str]) -> str:
    amount = f"${cost.dollars:,.2f} and {counted(round(cost.calls), 'call')}"
    if unpriced:
        amount += f", leaving out the unknown price of {', '.join(unpriced)}"
    return amount
