"""One sentence on the forecasts: what has been shown to improve them."""

from collections.abc import Iterable

from cruxd.results.analysis.forecast_figures import Results
from cruxd.results.headline import listed
from cruxd.results.output.tables import Record
from cruxd.results.output.wording import counted
from cruxd.scoring.forecasts import MIN_EVENTS


def headline(results: Results) -> str:
    """A gain counts only if its whole interval is above 0. Its names are outside text."""
    if not any(results.counts()):
        return "No forecast has been made."
    modes = list(results.modes())
    # Less what flagged cruxes gave, since one that restates its market gives the answer away.
    cruxes = [
        dict(row) | {"gain_low": row["gain_low"] - row["gain"] + row["audited_gain"]}
        for row in results.gains
        if row["gain_low"] is not None
    ]
    by_cruxes = _gainers(cruxes, "generator", "gain_low")
    by_news = _gainers(modes, "forecaster", "over_no_news_low")
    over_market = _gainers(modes, "forecaster", "over_market_low")
    if over_market is None and by_cruxes is None:
        return (
            f"It is too early to tell: forecasts have been scored on "
            f"{counted(results.events, 'event')}, and a comparison needs {MIN_EVENTS}."
        )
    findings = (
        (by_cruxes, "cruxes from {} improved forecasts", "no model's cruxes clearly helped"),
        (by_news, "news improved the forecasts of {}", "news did not clearly help"),
        (over_market, "{} beat the market's price", "no forecaster clearly beat the market"),
    )
    said = [
        shown.format(listed(names, "models")) if names else not_shown
        for names, shown, not_shown in findings
        if names is not None
    ]
    return f"So far, {'; '.join(said)}."


def _gainers(rows: Iterable[Record], name: str, low: str) -> list[str] | None:
    """None if no row has an interval yet."""
    tested = [row for row in rows if row.get(low) is not None]
    return list(dict.fromkeys(row[name] for row in tested if row[low] > 0)) if tested else None
