"""`cruxd forecasts`: how the forecasts have done, or what they would cost."""

from pathlib import Path

import click
from msgspec import to_builtins
from msgspec.structs import replace

from cruxd.cli.analyses import open_dataset, print_analysis
from cruxd.cli.options import config_option, db_option, json_option, scope_options
from cruxd.results.output.columns import Column, count, number, text
from cruxd.results.output.table_formats import print_table
from cruxd.results.output.tables import Table
from cruxd.results.output.terminal import print_json, say, say_fields, say_mode
from cruxd.results.output.wording import counted, money, money_and_calls
from cruxd.results.snapshot import Scope
from cruxd.state import meta, spending
from cruxd.state.files import open_for_reading
from cruxd.state.records.errors import UserError


@click.command()
@db_option
@config_option
@scope_options
@json_option
@click.option("--dry-run", is_flag=True, help="State the calls and cost of [forecasts] instead.")
def forecasts(
    db: Path | None, config: Path | None, scope: Scope, as_json: bool, dry_run: bool
) -> None:
    """Score the forecasts, or estimate their cost."""
    if dry_run:
        if scope:
            raise UserError("--dry-run prices future windows; leave out --from, --to and --as-of")
        _dry_run(db, config, as_json)
        return
    with open_dataset(db, config, None, None, scope) as dataset:
        print_analysis("forecasts", dataset, as_json)


def _dry_run(db: Path | None, path: Path | None, as_json: bool) -> None:
    """State what [forecasts] would cost, or an empty table if there is none."""
    from cruxd.daemon.config.forecasts import ForecastSettings
    from cruxd.daemon.config.load import find_config, load_config
    from cruxd.daemon.services import budget  # these are slow to import
    from cruxd.daemon.services.roster import Roster

    written = load_config(find_config(path))
    config = replace(written, forecasts=written.forecasts or ForecastSettings())
    if not config.forecasters():
        raise UserError('no model would make the forecasts; add "forecaster" to the roles of one')
    roster, mode = Roster(config, needs_keys=False), None
    measured: spending.Measured = {}
    if db:
        with open_for_reading(db) as database:
            measured = budget.measure(database, config)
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
    is_measured = estimate.measured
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
        print_json(report)
        return
    say_mode(mode or "live")
    caption = f"The forecasts of one window of {counted(config.windows.days, 'day')}"
    names = text("forecaster"), text("forecast_mode", "mode")
    cost = Column("cost", ("dollars",), lambda dollars: money(dollars, 4))
    columns = *names, count("forecasts"), number("calls", form=",.0f"), cost
    print_table(Table("cost", caption, columns, lines))
    say()
    a_day = daily and f"{money_and_calls(daily, estimate.unpriced)}, at {per_day} a day"
    a_window = money_and_calls(estimate.total, estimate.unpriced)
    say_fields((("One window", a_window), ("One day", a_day)))
    basis = "measured" if is_measured else "assumed"
    say(f"From {basis} numbers of calls and tokens. Nothing was asked.", "dim")
    if written.forecasts is None:
        say("Forecasts are off. To turn them on, add a [forecasts] table.", "yellow")
